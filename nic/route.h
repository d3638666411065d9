/* The kernel's routes and neighbours, for frames that bypass it on one interface. */
#pragma once

#include "nic/frame.h"

struct route {
    struct sockaddr_storage destination;
    struct in6_addr asked_source;
    uint64_t expiry; /* in port_milliseconds */
    bool direct;     /* a frame can be sent on the interface; else the rest is not filled */
    struct frame_path path;
    size_t datagram_limit;
};

struct route_table {
    int netlink;
    unsigned interface;
    in_port_t port;
    uint32_t sequence;
    struct route sets[ADDRESS_SETS][ADDRESS_WAYS];
};

/* For datagrams from `port`, in network order. The table starts zeroed. */
int route_table_open(struct route_table *table, unsigned interface, in_port_t port);
void route_table_close(struct route_table *table);

/*
 * The way from `source`, which may be a wildcard, to a plain address; valid until the next call. An
 * answer is kept for a fraction of a second, and the kernel gives a new one without blocking.
 *
 * A route is not direct if it leaves by another interface, or if its neighbour is unknown or due to
 * be confirmed. Send through the kernel then: that is also what makes it resolve the neighbour.
 */
const struct route *route_find(struct route_table *table, const struct in6_addr *source,
                               const struct sockaddr_storage *destination);
