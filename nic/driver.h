/* What each kind of port implements, behind port.h. */
#pragma once

#include "nic/port.h"

#include <poll.h>
#include <stdbool.h>

enum {
    PORT_DESCRIPTORS_MAX = 24,
    PORT_DEVICE_NAME_MAX = 16,
};

/* A sleep being planned. Drivers add descriptors and may shorten the timeout. */
struct port_sleep {
    struct pollfd descriptors[PORT_DESCRIPTORS_MAX];
    unsigned count;
    int64_t microseconds;
};

/* Where a sentence for the user goes. */
struct port_error {
    char *text;
    size_t size;
};

/* The first member of each driver's own structure. */
struct port {
    const struct port_driver *driver;
    struct sockaddr_storage address;
    struct port_counters counters;
    struct port *first; /* of its group, which is opened in order and closed in any */
    unsigned index, group_size;
    size_t receive_capacity;
    struct socket_buffers socket_buffers;
    size_t reserved_size;
    bool blocked; /* port_reserve found no room since the last port_wait */
};

/* As in port.h. Addresses are in their plain form, and `count` in reserve is at least 1. */
struct port_driver {
    const char *prefix;
    bool takes_argument;
    bool has_own_host;
    size_t size;
    /* Optional, before DPDK starts: checks the machine, and names the PCI device to be taken. */
    int (*prepare)(const char *argument, unsigned cores, char device[PORT_DEVICE_NAME_MAX],
                   struct port_error error);
    /* Gets zeroed memory with `address` and the group set. `close` follows even if it fails. */
    int (*open)(struct port *port, const char *argument, struct port_error error);
    void (*close)(struct port *port);
    unsigned (*reserve)(struct port *port, const struct sockaddr_storage *destination, size_t size,
                        unsigned count, uint8_t **buffers);
    void (*commit)(struct port *port, unsigned count, size_t last_length);
    void (*flush)(struct port *port);
    unsigned (*receive)(struct port *port, struct port_datagram *datagrams, unsigned capacity);
    void (*vouch)(struct port *port, const struct port_datagram *datagram); /* optional */
    void (*before_sleep)(struct port *port, struct port_sleep *sleep);
    void (*after_sleep)(struct port *port, const struct port_sleep *sleep); /* optional */
    bool (*can_be_borrowed)(const struct port *port);                       /* optional */
    size_t (*datagram_limit)(struct port *port, const struct sockaddr_storage *destination);
    uint64_t (*overflows)(struct port *port); /* optional */
};

extern const struct port_driver udp_driver, xdp_driver, pci_driver, memif_driver;

/* The driver that `spec` names, or NULL with an error. */
const struct port_driver *port_find_driver(const char *spec, struct port_error error);

/* Writes the sentence and returns -`number`. */
int port_fail(struct port_error error, int number, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void port_sleep_watch(struct port_sleep *sleep, int descriptor, short events);
void port_sleep_at_most(struct port_sleep *sleep, int64_t microseconds);

/* Whether this thread has the capability, such as CAP_BPF. */
bool port_is_capable(unsigned capability);

/* Monotonic, good to a few milliseconds, and cheap enough for every burst. */
uint64_t port_milliseconds(void);
