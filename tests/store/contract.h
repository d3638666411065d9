/* What store.h promises of every kind of store. Each returns how many of its tests failed. */
#pragma once

int contract_test_reading(void);
int contract_test_landing(void);
int contract_test_transfers(void);
