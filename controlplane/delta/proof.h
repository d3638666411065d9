/*
 * What shows that two sites have the very same bytes: their GMAC, under a key that is drawn for the
 * occasion and that no writer of a file ever sees. So whatever the contents, two that differ have
 * the same proof with a chance below 2^-113. Any thread.
 *
 * A proof is linear in its content, so enough of them give that away. Only one who may read the
 * content is shown any.
 */
#pragma once

#include "controlplane/store/item.h"

struct proof_key {
    uint64_t words[2];
};

struct proof {
    uint8_t bytes[16];
};

/* Of at most CHUNK_PAYLOAD bytes. */
struct proof proof_of(const struct proof_key *key, struct bytes content);
