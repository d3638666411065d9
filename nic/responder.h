/*
 * What a kernel would do for an address: ARP or neighbour discovery, and answers to ping. It keeps
 * no state and trusts no frame. Each call returns the length of the frame that it wrote, or 0.
 */
#pragma once

#include "nic/frame.h"

enum {
    /* No frame that is written is longer. */
    RESPONDER_FRAME_MAX = ETH_HLEN + 9000
};

/* A host and the NIC that has it. */
struct identity {
    struct in6_addr host;
    struct ether_addr hardware;
};

/* The multicast group in which neighbours ask for an IPv6 host. */
struct identity responder_group(const struct in6_addr *host);

/* Asks who has `host`, which is of the family of our own. */
size_t responder_ask(const struct identity *self, const struct in6_addr *host, uint8_t *frame);

/* Tells every neighbour where our host is. */
size_t responder_announce(const struct identity *self, uint8_t *frame);

/* If the frame says where a neighbour is, that goes to `neighbour`, which is otherwise zeroed. */
size_t responder_answer(const struct identity *self, const uint8_t *frame, size_t length,
                        uint8_t *answer, struct identity *neighbour);
