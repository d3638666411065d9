/*
 * The last few messages of a stream, to which a compressed one may refer. Offers and file content
 * take turns and are each more like their own kind, so they form two series; notes are in neither.
 *
 * Both ends keep the same. The slave, if it can spare the memory, invites the master by a signal.
 * The master's signals say from which message on they are kept, and from which no longer.
 */
#pragma once

#include "dataplane/chunk.h"

#include <stdbool.h>

enum {
    PRECEDENTS_MAX = 3 /* in a series */
};

/* These numbers are sent. */
enum series {
    SERIES_OFFERS = 0,
    SERIES_CONTENT = 1,
    SERIES_NONE,
};

/* The latest so many of a series. */
struct reference {
    enum series series;
    unsigned depth;
};

/* Begins as zeros, and holds references. */
struct precedents {
    struct chunk *messages[SERIES_NONE][PRECEDENTS_MAX]; /* plain, the latest first; or NULL */
    bool are_kept;
};

/* Does nothing unless they are kept. */
void precedents_add(struct precedents *precedents, struct chunk *message);
struct precedents precedents_copy(const struct precedents *precedents);
/* They are not kept from now on. */
void precedents_clear(struct precedents *precedents);

/* All that this plain message could refer to. */
struct reference precedents_for(const struct precedents *precedents, const struct chunk *message);
/* Have both the very same messages there? */
bool precedents_agree(const struct precedents *one, const struct precedents *other,
                      struct reference reference);
/* In the order in which they were sent; a missing one is left out. Free it with g_free(). */
uint8_t *precedents_join(const struct precedents *precedents, struct reference reference,
                         size_t *length);

/* A signal is a slice with no payload. */
struct chunk *precedents_signal(struct chunk_pool *pool, bool keep);
bool precedents_read_signal(const struct chunk *message, bool *keep);
