/* Whole sets of store/key_range.h, taken together. The two sets of a call are not the same one. */
#pragma once

#include "controlplane/store/key_range.h"

static inline struct key_range *key_set_range(const GArray *set, guint index)
{
    return &g_array_index(set, struct key_range, index);
}

void key_sets_unite(GArray *set, const GArray *other);
void key_sets_subtract(GArray *set, const GArray *other);
bool key_sets_overlap(const GArray *a, const GArray *b);
bool key_set_covers(const GArray *set, const GArray *part);

/* These two give a new set. */
GArray *key_set_of(const struct key_range *range);
/* A key and its near neighbours, within bounds that any server takes, however odd the key is. */
GArray *key_set_around(const char *key);
