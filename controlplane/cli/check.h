#pragma once

#include "controlplane/cli/command.h"

/* Those of a `status` call about the task that a command names, if any. A new object. */
json_t *status_parameters(const struct invocation *invocation);

/* Returns the status. With --check or --max-lag it also sets `error` if anything is amiss. */
json_t *ask_status(const struct invocation *invocation, GError **error);
