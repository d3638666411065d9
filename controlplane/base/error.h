#pragma once

#include <glib.h>
#include <stdbool.h>

/* Sets `error` to one line for an operator: what failed, why, and what to do. Returns false. */
bool error_set(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
