/* `spate apply`. */
#pragma once

#include "controlplane/cli/command.h"

json_t *apply_file(const struct invocation *invocation, GError **error);
void print_applied(const json_t *result);
