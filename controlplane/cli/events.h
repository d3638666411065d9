#pragma once

#include "controlplane/cli/command.h"

/* Runs `spate events`. Returns only with an error, such as that the daemon has stopped. */
json_t *follow_events(const struct invocation *invocation, GError **error);
