/*
 * Listing a range of keys on servers that disagree about their order. S3's is that of the bytes.
 * One that keeps folders, such as SeaweedFS, puts `a/x` before `a-b` and `a.txt`: as if the slash
 * were the lowest character. A *stretch* is a range whose keys all come, in either order, after one
 * known name and before the first key that is known to be past them. Others may lie between. Pure.
 */
#pragma once

#include "controlplane/store/key_range.h"

/* A new array of struct key_range that divide `range`, in order. */
GArray *key_stretches(const struct key_range *range);
/*
 * A listing of a stretch may have its end lowered on the way, to that of `range`. This new array
 * has the stretches of `range` that it may then stop short of.
 */
GArray *key_stretches_behind(const struct key_range *range);

/* Do all its keys begin with its `low`? It is then listed by that prefix. */
bool key_stretch_is_prefixed(const struct key_range *stretch);
/* Otherwise it is listed after this name, which the caller g_free()s; NULL is the start. */
char *key_stretch_after(const struct key_range *stretch);
/* Is the listing over once it comes to this key? */
bool key_stretch_is_passed(const struct key_range *stretch, const char *key);
/* May `next` come right after `key`, in either order? */
bool key_may_follow(const char *key, const char *next);
