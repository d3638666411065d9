/* Starts a NIC with what it offers of jumbo frames, checksums, interrupts and steering. */
#pragma once

#include "nic/device.h"

#include <net/ethernet.h>

/* Starts zeroed, and is closed with device_close. */
struct pci_nic {
    struct device device;
    struct ether_addr hardware;
    unsigned mtu;
    int interrupts[DEVICE_QUEUES_MAX]; /* a descriptor for each receive queue, or -1 */
    pthread_mutex_t interrupt_lock;    /* some NICs have one mask for all queues */
};

enum {
    PCI_RING_FRAMES = 1024
};

/* For the group of `port`, whose address is final. */
int pci_nic_start(struct pci_nic *nic, const char *name, const struct port *port,
                  struct port_error error);

/* Says whether a frame on the queue is to make its descriptor readable. It must have one. */
void pci_nic_interrupt(struct pci_nic *nic, unsigned queue, bool wanted);
