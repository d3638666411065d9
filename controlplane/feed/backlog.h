/*
 * A bucket's hints that outlast a crash. They are looked at in the order in which they came, and
 * only as many are in memory as keep the looks busy. On the steward's thread.
 */
#pragma once

#include "controlplane/feed/glances.h"

struct backlog_size {
    uint64_t keys;
    uint64_t since; /* when the oldest was hinted, in seconds since 1970; 0 if there is none */
};

/*
 * `failed` is told of a key that a mark passes without its having been minted. `passed`: all that
 * was added before backlog_mark() is minted, or has failed so.
 */
struct backlog *backlog_new(struct steward *steward, struct glances_listener listener);
void backlog_free(struct backlog *backlog);

/* Looks run from one call to the other, which comes right after glances_free() and drops marks. */
void backlog_start(struct backlog *backlog, struct glances *glances);
void backlog_stop(struct backlog *backlog);

/* Copies those of the keys that are held. They are durable after the next commit and sync. */
void backlog_add(struct backlog *backlog, const GPtrArray *keys, bool is_doubted);
/*
 * Looks slow to a trickle for a second, or until this is taken back. An outside oplog forgets, and
 * the backlog does not, so reading comes first.
 */
void backlog_yield(struct backlog *backlog, bool yields);
void backlog_mark(struct backlog *backlog, uint64_t ticket);

bool backlog_is_empty(const struct backlog *backlog);
struct backlog_size backlog_size(const struct backlog *backlog);
