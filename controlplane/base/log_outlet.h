/* The log's way to standard error. Any thread. */
#pragma once

#include <syslog.h>

/*
 * From now on a thread writes to anything but a file, and lines are dropped and counted while it is
 * far behind. `upkeep` runs on it every few seconds.
 */
void log_outlet_start(void (*upkeep)(void));
/* `priority` is LOG_INFO, LOG_WARNING or LOG_ERR. */
void log_outlet_put(int priority, const char *printable);
/* Waits for the thread to catch up, but only a moment for a reader. */
void log_outlet_flush(void);
