/* Sets of keys, as store/key_range.h has them, between members: [[low, high or null], ...]. */
#pragma once

#include "controlplane/store/key_range.h"

#include <jansson.h>

json_t *key_ranges_to_json(const GArray *set);
/* A new set. What is malformed is left out. */
GArray *key_ranges_from_json(const json_t *ranges);

/* Words for the first keys of a set that is not empty. The caller g_free()s them. */
char *key_ranges_describe(const GArray *set);
