/*
 * One line on standard error for each call, from any thread. Lines pass text_printable(). They
 * begin with the time, or in the journal with their priority.
 */
#pragma once

#include <glib.h>

void log_info(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* After log_open(), a flood of those with one `format` is cut short, and counted. */
void log_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Why the daemon ends. */
void log_last_words(const char *message);

/* Starts a thread, so that no call waits for whoever reads standard error. Takes GLib's log too. */
void log_open(void);
/* Before the process ends: waits a moment for what has not yet been written. */
void log_flush(void);
