/* One line on standard error for each call, from any thread. Lines pass text_printable(). */
#pragma once

#include <glib.h>

void log_info(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
