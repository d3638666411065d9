/*
 * Has workers inflate the packed messages of one stream, and hands on all messages in their order.
 * On the steward's thread.
 *
 * Credit counts slices, and an inflated message is larger. So while messages wait here, the credit
 * of slices that are freed is kept back, and stands for the memory of inflated ones. A stream never
 * has more than one chunk beyond its credit, and once all is consumed no credit is kept.
 */
#pragma once

#include "controlplane/loop/loop.h"
#include "controlplane/overwrite/precedent.h"

struct unpacker;

struct unpacker_owner {
    /* Takes over a message. NULL says that a packed one was damaged. It may free the unpacker. */
    void (*hand_on)(void *context, struct chunk *message);
    void (*return_credit)(void *context, size_t cost);
    void *context;
    const struct precedents *precedents; /* which it keeps of what is handed on */
};

struct unpacker *unpacker_new(struct loop *loop, struct chunk_pool *pool,
                              struct unpacker_owner owner);
/* Drops what has not been handed on, and calls its owner no more. */
void unpacker_free(struct unpacker *unpacker);

/* Takes over the stream's next message, a slice or not. */
void unpacker_add(struct unpacker *unpacker, struct chunk *message);
/* A message is done with. Returns false if it came plain: its credit is the caller's to return. */
bool unpacker_consumed(struct unpacker *unpacker, const struct chunk *message);
