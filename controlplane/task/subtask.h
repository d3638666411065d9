/*
 * A subtask is the part of the oplog that one task carries to one target, and a durable cursor in
 * it. What is not yet taken costs no memory.
 */
#pragma once

#include "controlplane/steward/state.h"

struct lane;

struct subtask {
    struct steward *steward;
    const struct lane *lane; /* says which records belong */
    uint64_t route;
    uint64_t cursor; /* all up to here is durable at the target, or parked */
    uint64_t next;   /* the first number that is not taken */

    /* The backlog is summed over [next, counted), a slice at a time. */
    uint64_t counted;
    uint64_t backlog_keys;
    uint64_t backlog_bytes;
    uint64_t backlog_start; /* none of it has a lower number */
    struct timer counter;

    /* A change that is overwritten before it lands is as old as it was, until its successor has. */
    uint64_t overwritten_since;
    uint64_t overwritten_until;
};

void subtask_open(struct subtask *subtask, struct steward *steward, const struct lane *lane,
                  uint64_t route);
void subtask_close(struct subtask *subtask);

/* Hands over up to `most` of the next durable records. Returns whether more are ready. */
bool subtask_take(struct subtask *subtask, size_t most,
                  void (*take)(void *context, const char *key, const struct record *record),
                  void *context);

/* Moves the cursor, forward or back. Returns whether it moved. */
bool subtask_set_cursor(struct subtask *subtask, uint64_t cursor);
/* Gives back all that was taken after the cursor. */
void subtask_rewind(struct subtask *subtask);

/* A pending change, seen at `since`, now stands at `number`. */
void subtask_inherit_age(struct subtask *subtask, uint64_t since, uint64_t number);
void subtask_observe(struct subtask *subtask, const char *key, const struct record *before,
                     const struct record *after);

/* When the oldest change in the backlog was seen, or 0. */
uint64_t subtask_backlog_since(struct subtask *subtask);
/* The same for the changes that were overwritten, and whose successors have yet to land. */
uint64_t subtask_overwritten_since(const struct subtask *subtask);
