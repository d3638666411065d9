/* Ranges of a bucket's keys, in byte order. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* From `low` up to, and without, `high`. */
struct key_range {
    char *low;  /* "" from the start */
    char *high; /* NULL to the end */
};

bool key_range_has(const struct key_range *range, const char *key);
bool key_range_equal(const struct key_range *a, const struct key_range *b);
struct key_range key_range_copy(const struct key_range *range);
void key_range_clear(struct key_range *range);

/* A set of keys is a GArray of ranges that are in order, and neither empty nor touching. */
GArray *key_ranges_new(void);
GArray *key_ranges_all(void);
void key_ranges_add(GArray *set, const struct key_range *range);
void key_ranges_remove(GArray *set, const struct key_range *range);
bool key_ranges_have(const GArray *set, const char *key);
/* These two give a new set. */
GArray *key_ranges_copy(const GArray *set);
GArray *key_ranges_common(const GArray *a, const GArray *b);
