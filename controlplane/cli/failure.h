#pragma once

#include <glib.h>
#include <stdbool.h>

enum exit_code {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NO_DAEMON = 3,
};

/* Like error_set(), with the exit code as the error's code. Returns false. */
bool fail(GError **error, enum exit_code code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Fails if anything so far could not be written to standard output. */
bool flush_output(GError **error);
