#pragma once

#include "controlplane/cli/command.h"

/* Prints findings as they come, and fails if differences remain. Returns NULL. */
json_t *verify_task(const struct invocation *invocation, GError **error);
