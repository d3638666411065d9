#pragma once

#include <glib.h>
#include <stdbool.h>

/* Sets `error` to one line for an operator: what failed, why, and what to do. Returns false. */
bool error_set(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Marks an error that is set as an outage: one that is worth waiting out. Returns false. */
bool error_mark_outage(GError **error);
bool error_is_outage(const GError *error);
