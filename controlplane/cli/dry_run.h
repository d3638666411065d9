/* `spate task add`, which with --dry-run prints keys as they come. */
#pragma once

#include "controlplane/cli/command.h"

json_t *add_task(const struct invocation *invocation, GError **error);
