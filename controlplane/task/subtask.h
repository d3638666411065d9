/*
 * A subtask is the part of the oplog that one task carries to one target, and a durable cursor in
 * it. What is not yet taken costs no memory.
 */
#pragma once

#include "controlplane/task/outflow.h"

struct subtask {
    struct steward *steward;
    const struct task *task;
    uint64_t route;
    uint64_t cursor; /* all up to here is durable at the target, or parked */
    uint64_t next;   /* the first number that is not taken */

    /* The backlog is summed over [next, counted), a slice at a time. */
    uint64_t counted;
    uint64_t backlog_keys;
    uint64_t backlog_bytes;
    struct timer counter;
};

void subtask_open(struct subtask *subtask, struct steward *steward, const struct task *task,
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

void subtask_observe(struct subtask *subtask, const char *key, const struct record *before,
                     const struct record *after);

/* When the oldest record in the backlog was logged, or 0. */
uint64_t subtask_backlog_since(const struct subtask *subtask);
