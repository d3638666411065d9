#pragma once

#include "controlplane/cli/command.h"

/* Runs `spate wait`. Returns the daemon's result, or NULL. */
json_t *wait_for_targets(const struct invocation *invocation, GError **error);
