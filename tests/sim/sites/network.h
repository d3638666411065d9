/* Stands in for the data plane: streams between sites, over links that delay and break. */
#pragma once

#include "tests/sim/sites/site.h"

void network_begin(void);
/* Every stream must have been closed. */
void network_end(void);

void network_site_up(const struct site *site);
void network_site_down(const struct site *site);

/* What is under way is lost, and each end hears of it in its own time. */
void network_partition(int a, int b, int64_t duration);

/* When a master last sent to a slave, or was answered. */
int64_t network_last_message(int from, int to);
int64_t network_last_message_of_all(void);
