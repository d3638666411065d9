/*
 * The active regions. One is marked in the stored state before anything in it changes, and may be
 * unmarked once a settling (see durable.h) has begun and ended since its last change.
 */
#pragma once

#include "controlplane/base/codec.h"

struct mirror;

struct region {
    uint64_t index;
    GList link;
    unsigned pins;
    uint64_t marked_by; /* the change of state that holds its mark */
    uint64_t clean_at;  /* the settling that makes it durable */
    uint64_t ordinal;   /* among first uses; 0 while it is only marked ahead */
    unsigned streak;    /* of regions before it that were first used in a row */
};

struct regions {
    GHashTable *by_index;
    GQueue by_use; /* the least recently used is first */
    uint64_t first_uses;
    unsigned marks_since_settling;
};

void regions_init(struct regions *regions);
void regions_destroy(struct regions *regions);

/* Keeps the region at `offset` active. NULL if the cap is reached; it is then making room. */
struct region *regions_pin(struct mirror *mirror, uint64_t offset);
bool regions_is_marked(const struct mirror *mirror, const struct region *region);
void regions_unpin(struct mirror *mirror, struct region *region);
/* Unmarks all that may be. */
void regions_clear(struct mirror *mirror);

void regions_encode(struct encoder *out, const struct regions *regions);
void regions_decode(struct decoder *in, struct mirror *mirror);
