/* How large the parts are in which objects were uploaded. */
#pragma once

#include "controlplane/store/s3/object.h"

/*
 * Sets `part_size` in the facts of objects whose first and last parts show a uniform layout, side
 * by side. Passes over those with an `error`, and may set one. Blocks.
 */
void parts_measure(struct bucket *bucket, struct object *objects, size_t count);
