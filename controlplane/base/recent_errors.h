/* The last few things that went wrong in this process, for `status`. Any thread. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* A message that is among them already moves to the front, and is counted. */
void recent_errors_add(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* A new array, as docs/status.md describes it. */
json_t *recent_errors_list(void);
