/* What follows "pci:" in the name of a port: ADDRESS,ip=CIDR[,gateway=IP]. */
#pragma once

#include "nic/address.h"
#include "nic/driver.h"

struct pci_spec {
    char device[PORT_DEVICE_NAME_MAX]; /* as in sysfs, such as "0000:3b:00.0" */
    struct in6_addr host, gateway;
    unsigned prefix; /* of the host's 128 bits, also for IPv4 */
    bool has_gateway;
};

/* -EINVAL with a sentence, unless the addresses make sense together. */
int pci_spec_parse(const char *text, struct pci_spec *spec, struct port_error error);

/* The neighbour that takes datagrams for `destination`, or NULL if there is no route. */
const struct in6_addr *pci_spec_next_hop(const struct pci_spec *spec,
                                         const struct in6_addr *destination);
