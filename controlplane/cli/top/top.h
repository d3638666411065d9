#pragma once

#include "controlplane/cli/command.h"

/* Runs until the operator or a signal ends it. Returns NULL. */
json_t *run_top(const struct invocation *invocation, GError **error);
