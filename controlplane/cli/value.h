/* What an operator writes, on the command line or in a file, as a parameter of a call. */
#pragma once

#include "controlplane/cli/command.h"

json_t *value_text(const char *bytes);

/* Of a parameter that is no list. NULL after an error, which does not name the option. */
json_t *value_parse(const struct argument *argument, const char *text, GError **error);
