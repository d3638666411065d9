/* The kernel socket port. The AF_XDP port is one of these with a fast path beside it. */
#pragma once

#include "nic/address.h"
#include "nic/driver.h"

enum {
    /* One GSO send or GRO read: what a single IPv4 datagram could hold. */
    UDP_BUNDLE_MAX = 65507,
    /* Two full bundles. More would push what was just sealed out of the cache before it is sent. */
    UDP_SEND_BYTES = 128 * 1024,
    UDP_SEND_BUNDLES = 64,
    UDP_RECEIVE_BUNDLES = 32,
    /* Not a power of two, so that short datagrams in successive slots use different cache sets. */
    UDP_RECEIVE_SLOT = 65536 + 1536,
};

/* Datagrams for one peer, end to end. All are `segment` bytes long but the last. */
struct udp_bundle {
    struct sockaddr_storage peer;
    struct in6_addr local; /* of received ones, on a wildcard address */
    uint8_t *data;
    size_t length;
    size_t segment;
};

struct udp_sender {
    /* Those from `first` up to `count` wait to be sent. A reservation may be in the one after. */
    struct udp_bundle bundles[UDP_SEND_BUNDLES];
    unsigned first, count;
    struct udp_bundle *reserved;
    size_t used;
    bool segmentation; /* the kernel has GSO */
    uint8_t bytes[UDP_SEND_BYTES];
};

struct udp_receiver {
    /* Those from `first` up to `count` are not yet handed out. */
    struct udp_bundle bundles[UDP_RECEIVE_BUNDLES];
    unsigned first, count;
    bool coalescing; /* the last read brought large bundles */
    uint8_t slots[UDP_RECEIVE_BUNDLES][UDP_RECEIVE_SLOT];
};

struct udp_port {
    struct port port;
    int socket;
    struct address_memory locals;
    struct udp_sender sender;
    struct udp_receiver receiver;
};

/* Returns a socket bound to `address`, into which it writes the port number that was picked. */
int udp_bind(struct sockaddr_storage *address, struct port_error error);

unsigned udp_reserve(struct port *port, const struct sockaddr_storage *destination, size_t size,
                     unsigned count, uint8_t **buffers);
void udp_commit(struct port *port, unsigned count, size_t last_length);
void udp_flush(struct port *port);
unsigned udp_receive(struct port *port, struct port_datagram *datagrams, unsigned capacity);
void udp_vouch(struct port *port, const struct port_datagram *datagram);
size_t udp_datagram_limit(struct port *port, const struct sockaddr_storage *destination);

static inline bool udp_has_unsent(const struct udp_port *udp)
{
    return udp->sender.first < udp->sender.count;
}

static inline bool udp_has_unread(const struct udp_port *udp)
{
    return udp->receiver.first < udp->receiver.count;
}
