#pragma once

#include "controlplane/task/target.h"

/* What keeps a syncing target from going faster: link, limit, memory, source or target. */
const char *target_hindrance(const struct target *target);
