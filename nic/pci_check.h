/* Whether this machine is ready for the pci port. DPDK's own complaints do not say what to do. */
#pragma once

#include "nic/driver.h"

/* Before DPDK starts, for a device named as in sysfs. */
int pci_check(const char *device, unsigned cores, struct port_error error);

/* Always fail: for a NIC that passed the check, and that DPDK did not take or has no memory for. */
int pci_explain_unclaimed(const char *device, struct port_error error);
int pci_explain_memory(unsigned cores, struct port_error error);
