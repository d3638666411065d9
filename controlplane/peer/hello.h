/*
 * The one message that each end sends inside TLS; the dialler's goes first. In every version it
 * begins with HELLO_MAGIC, a byte for the version, and a byte for the size of the rest.
 */
#pragma once

#include "dataplane/dataplane.h"

#define HELLO_MAGIC "spate"

enum {
    /* Of all that two sites exchange: the hello, packets, and the messages on streams. */
    PROTOCOL_VERSION = 1,
    HELLO_HEAD_SIZE = sizeof(HELLO_MAGIC) - 1 + 2,
    HELLO_NAME_MAX = 127,
    HELLO_SIZE_MAX = HELLO_HEAD_SIZE + UINT8_MAX,
};

struct hello {
    uint8_t version;
    uint64_t instance; /* random, new with each start of the sender */
    uint64_t serial;   /* rises with each hello of an instance */
    uint16_t tcp_port; /* on which the sender listens */
    struct link_offer offer;
    uint64_t member; /* of a cluster; else 0, and it has no name */
    char member_name[HELLO_NAME_MAX + 1];
};

/* Returns the size. */
size_t hello_encode(const struct hello *hello, uint8_t bytes[HELLO_SIZE_MAX]);

/*
 * Returns the size of the hello that `bytes` begin with; 0 if more must arrive; -EBADMSG; or
 * -EPROTONOSUPPORT with only `version` filled in. What follows the known fields is skipped.
 */
int hello_decode(const uint8_t *bytes, size_t size, struct hello *hello);
