/* What `spate status` says beneath the row of a volume, and of its target. */
#pragma once

#include "controlplane/cli/table.h"

#include <jansson.h>

void note_volume(struct table *table, const json_t *volume);
void note_volume_target(struct table *table, const json_t *volume);
