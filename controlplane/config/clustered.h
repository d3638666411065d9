/* What a cluster cannot do, though a single daemon can. Nothing here blocks. */
#pragma once

#include "controlplane/config/config.h"

/* Of a configuration that is valid otherwise. */
bool config_check_for_cluster(const struct config *config, GError **error);
