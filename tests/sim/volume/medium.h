/* An array of values behind a volatile cache: each that was not synced survives a cut or not. */
#pragma once

#include "tests/sim/world.h"

struct medium {
    size_t width; /* of a value */
    uint8_t *cached;
    uint8_t *durable;
    GArray *unsynced; /* struct medium_change, oldest first */
};

struct medium_change {
    size_t index;
    const void *value;
    const uint64_t *completed; /* when its write was reported, on the owner's clock; 0 until then */
};

enum survival {
    SURVIVE_NONE,
    SURVIVE_ALL,
    SURVIVE_SOME,
    SURVIVALS,
};

void medium_begin(struct medium *medium, size_t count, size_t width);
void medium_end(struct medium *medium);

void medium_write(struct medium *medium, size_t index, const void *values, size_t count,
                  const uint64_t *completed);
/* Behind the cache's back. */
void medium_set(struct medium *medium, size_t index, const void *value);
/* Makes durable the writes that had completed by `moment`. */
void medium_sync(struct medium *medium, uint64_t moment);
/* Applies to `values`, which hold what is durable, the changes that survive. */
void medium_draw_survivors(const struct medium *medium, enum survival survival, void *values);
void medium_cut(struct medium *medium, enum survival survival);

static inline const struct medium_change *medium_change(const struct medium *medium, guint i)
{
    return &g_array_index(medium->unsynced, struct medium_change, i);
}
