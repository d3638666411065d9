/* One target's part in a verify, and how it is told. */
#pragma once

#include "controlplane/volume/keeper/targets.h"

struct comparison;

struct comparison *comparison_new(struct volume_target *target, enum mirror_repair repair);
/* Cancels it if it runs. */
void comparison_free(void *data);

/* Begins it once the target is in sync. Returns whether it is over. */
bool comparison_advance(struct comparison *comparison);
/* How many ranges were found and not yet told. */
size_t comparison_untold(const struct comparison *comparison);
/* Whether it got to the end and left nothing different. */
bool comparison_is_equal(const struct comparison *comparison);

/* Adds its counts and up to `rows` ranges to a batch; with `report`, to its "files" too. */
void comparison_tell(struct comparison *comparison, json_t *batch, size_t rows, bool report);
