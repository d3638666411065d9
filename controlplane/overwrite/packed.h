/*
 * A packed message is a whole message, trailer and all, compressed and cut into slices. Each slice
 * is a message that fits a small chunk, so windows and credit count what it really takes. Its table
 * has the format, the precedents referred to, the plain length, and whether it is the last. Nothing
 * comes between two slices.
 */
#pragma once

#include "controlplane/overwrite/message.h"
#include "controlplane/overwrite/precedent.h"
#include "dataplane/compression.h"

enum {
    PACKED_SLICES_MAX = CHUNK_CAPACITY / CHUNK_SMALL + 1
};

/* Begins as zeros, and owns its slices. They never cost more than one full chunk. */
struct packed {
    struct chunk *slices[PACKED_SLICES_MAX];
    size_t count;
    size_t length; /* of all slices */
    size_t cost;
    size_t plain_length;
    enum compression_format format;
    struct reference reference;
    bool is_whole;
};

/* Leaves `packed` empty if that would save less than a 32nd. For a worker. */
void packed_make(struct packed *packed, struct chunk_pool *pool, const struct chunk *plain,
                 enum compression_effort effort, const struct precedents *precedents);

/* A signal is none. */
bool packed_is_slice(const struct chunk *chunk);
/* Takes over a received slice, unless it is none, or cannot be the next. */
bool packed_add(struct packed *packed, struct chunk *slice);

/* The plain message of a whole one, its CRC unchecked; or NULL if it is damaged. For a worker. */
struct chunk *packed_open(const struct packed *packed, struct chunk_pool *pool,
                          const struct precedents *precedents);

void packed_clear(struct packed *packed);
