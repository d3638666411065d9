#pragma once

#include "controlplane/task/target.h"

/* What keeps a syncing target from going faster: link, limit, memory, source or target. */
const char *target_hindrance(const struct target *target);
/* NULL for HINDRANCE_NONE. */
const char *hindrance_name(enum hindrance hindrance);
