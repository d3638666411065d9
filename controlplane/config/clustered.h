/* What a cluster cannot do, though a single daemon can. Nothing here blocks. */
#pragma once

#include "controlplane/config/config.h"

enum {
    /* Of all that members keep in NATS and say to each other. A newer one is refused. */
    CLUSTER_FORMAT = 1
};

/* Of a configuration that is valid otherwise. */
bool config_check_for_cluster(const struct config *config, GError **error);
