/* Paths as text. Nothing here looks at a file system. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The parts of `path` but `.` and empty ones, joined by slashes. The caller g_free()s it. */
char *path_tidy(const char *path);

/* Is `..` among its parts? */
bool path_climbs(const char *path);

/*
 * What follows `directory` in `path`: "" for the same path, NULL for one outside it. Both are
 * tidy, and both absolute or both relative.
 */
const char *path_beneath(const char *path, const char *directory);
