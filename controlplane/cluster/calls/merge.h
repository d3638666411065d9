/* Makes one of the members' JSON objects about the same thing. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/*
 * Takes `other` into `sum`, field by field: counts add up, and docs/status.md has the exceptions.
 * "state" and "reason" stay as they are.
 */
void merge_fields(json_t *sum, json_t *other);
/* The same for the elements of two arrays that have the same text in `field`. Others are copied. */
void merge_lists(json_t *sums, const json_t *others, const char *field);
