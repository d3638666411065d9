#pragma once

#include <glib.h>

/*
 * The one line of a file that holds a password or a token, for the caller to g_free(). A byte order
 * mark, the line's end and blank lines are dropped. An error never shows what the file holds.
 */
char *secret_file_read(const char *path, GError **error);
