/* Keys: paths from a store's root, as bytes. The empty key is the root. */
#pragma once

#include <stdbool.h>

/* The name, in a store's root, under which Spate keeps its own files. */
#define KEY_RESERVED ".spate"

/* False for `..`, `.`, an empty part, a leading slash, over KEY_MAX bytes, or under `.spate`. */
bool key_is_valid(const char *key);

/* Is `key` inside the directory `ancestor`, at any depth? */
bool key_is_beneath(const char *key, const char *ancestor);

/* The key of a child of `directory`. The caller g_free()s it. */
char *key_join(const char *directory, const char *name);

/* Cuts a key down to its parent's. False for the root, which has none. */
bool key_to_parent(char *key);

/* For sorting an array of keys, or of names. */
int key_compare_pointed(const void *a, const void *b);
