#pragma once

#include <glib.h>

/* The patterns of an @FILE, as strings; or NULL. The file may be a pipe. */
GPtrArray *pattern_file_read(const char *path, GError **error);
