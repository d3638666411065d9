/*
 * A delta makes a file from literal bytes and from blocks of its *base*: what the slave has under
 * the same key. A block is known by its sum, which only suggests a match: see proof.h.
 */
#pragma once

#include "dataplane/checksum.h"

enum {
    DELTA_BLOCK = 2048,
    BLOCK_SUM_SIZE = 8,
};

/* A CRC without its inversions, which makes it linear, and so lets it roll. */
static inline uint64_t linear_sum(uint64_t so_far, const uint8_t *data, size_t length)
{
    return ~checksum(~so_far, data, length);
}

static inline uint64_t block_sum(const uint8_t *data)
{
    return linear_sum(0, data, DELTA_BLOCK);
}
