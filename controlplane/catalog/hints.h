/*
 * Keys that are yet to be looked at, in the order in which they were named. They queue in bundles,
 * and a row for each key says in which bundle it was put last. On the store's thread.
 */
#pragma once

#include "controlplane/catalog/catalog.h"

enum {
    BUNDLE_KEYS_MAX = 512
};

struct bundle {
    uint64_t serial;
    uint64_t hinted_at; /* seconds since 1970 */
    bool is_doubted;    /* see struct feed_batch */
    GPtrArray *keys;    /* in order */
};

struct hints {
    struct catalog *catalog;
    uint64_t keys;
    uint64_t next;    /* the serial that the next bundle gets */
    uint64_t untaken; /* that of the first which has not been taken, or `next` */
};

/* No bundle counts as taken. */
void hints_open(struct hints *hints, struct catalog *catalog);

/*
 * Queues any number of keys, of at most KEY_MAX bytes, and sorts the array. Unless it is doubted, a
 * key is left out if it waits already in a bundle that has not been taken.
 */
void hints_add(struct hints *hints, GPtrArray *keys, bool is_doubted, uint64_t hinted_at);

/* These give the first bundle that has not been taken, if there is one. Its keys are the caller's.
 */
bool hints_peek(const struct hints *hints, struct bundle *bundle);
bool hints_take(struct hints *hints, struct bundle *bundle);
/* Removes a bundle that was taken. Its keys that have been queued again since then stay. */
void hints_remove(struct hints *hints, const struct bundle *bundle);
