/* Whole sets of store/key_range.h, taken together. The two sets of a call are not the same one. */
#pragma once

#include "controlplane/store/key_range.h"

static inline struct key_range *key_set_range(const GArray *set, guint index)
{
    return &g_array_index(set, struct key_range, index);
}

static inline void key_sets_unite(GArray *set, const GArray *other)
{
    for (guint i = 0; i < other->len; i++)
        key_ranges_add(set, key_set_range(other, i));
}

static inline void key_sets_subtract(GArray *set, const GArray *other)
{
    for (guint i = 0; i < other->len; i++)
        key_ranges_remove(set, key_set_range(other, i));
}

static inline bool key_sets_overlap(const GArray *a, const GArray *b)
{
    g_autoptr(GArray) common = key_ranges_common(a, b);

    return common->len > 0;
}

static inline bool key_set_covers(const GArray *set, const GArray *part)
{
    g_autoptr(GArray) rest = key_ranges_new();

    key_sets_unite(rest, part);
    key_sets_subtract(rest, set);
    return rest->len == 0;
}

/* A new set. */
static inline GArray *key_set_of(const struct key_range *range)
{
    GArray *set = key_ranges_new();

    key_ranges_add(set, range);
    return set;
}
