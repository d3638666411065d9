/* Where the methods on stores and tasks differ for volumes. */
#pragma once

#include "controlplane/api/request.h"

/* `store.set` with "size", on a volume. Takes `changed`, and answers once the volume has grown. */
void handle_growth(const struct request *request, struct store_config *changed);

/* `store.reset` of a volume. `wanted` is the store with the call's `size` and `overwrite`. */
void handle_volume_reset(const struct request *request, const struct store_config *wanted);
