/*
 * What a task would send: a walk through its source that takes what its filter passes. It opens the
 * store for itself and asks no catalog, so it neither needs nor disturbs what runs. One thread at a
 * time.
 */
#pragma once

#include "controlplane/config/config.h"

#include <jansson.h>

struct preview;

struct preview_totals {
    uint64_t keys; /* as `status` counts them */
    uint64_t bytes;
    uint64_t skipped; /* devices and sockets, which no target holds */
    uint64_t unreadable;
};

/* Of a directory or a bucket. Touches nothing, and keeps no pointer. */
struct preview *preview_new(const struct task_config *task, const struct store_config *source);
void preview_free(struct preview *preview);

/*
 * Looks at some more keys, and returns a new array of those that count, which may be empty. NULL if
 * the root cannot be listed. Blocks.
 */
json_t *preview_step(struct preview *preview, GError **error);
/* A step soon ends, perhaps in failure. Any thread. */
void preview_interrupt(const struct preview *preview);

bool preview_is_over(const struct preview *preview);
struct preview_totals preview_totals(const struct preview *preview);
