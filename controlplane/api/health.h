#pragma once

#include "controlplane/api/request.h"

/*
 * Why this daemon can do no work, or NULL. Faults of a peer or of one store do not count: they are
 * no reason to restart it, or to send webhooks elsewhere. The text names nothing of the site.
 */
const char *daemon_fault(const struct api *api);
