/* A volume and its tasks, as docs/status.md describes them. */
#pragma once

#include "controlplane/steward/status.h"
#include "controlplane/volume/keeper/state.h"

void volume_report_status(const struct keeper *keeper, const struct status_request *request);
/* A new object: the store's "volume". */
json_t *volume_describe(const struct keeper *keeper);
