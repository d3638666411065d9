/*
 * What shows that a slave has made the very bytes that the master read: their GMAC, under a key
 * that is drawn for each transfer and that no writer of a file ever sees. So whatever the contents,
 * two that differ have the same proof with a chance below 2^-113. Any thread.
 */
#pragma once

#include "controlplane/store/item.h"

struct proof_key {
    uint64_t words[4];
};

struct proof {
    uint8_t bytes[16];
};

/* Of at most CHUNK_PAYLOAD bytes. */
struct proof proof_of(const struct proof_key *key, struct bytes content);
