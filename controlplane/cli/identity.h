/* `spate id`. */
#pragma once

#include "controlplane/cli/command.h"

json_t *ask_id(const struct invocation *invocation, GError **error);
