/* What a recovery needs of `commit`. */
#pragma once

#include "controlplane/store/s3/object.h"

bool commit_is_imprinted(const struct object *object, const struct store_op *op);

/* Deletes the old name of a move, unless that has changed. Blocks. */
int commit_vacate(struct bucket *bucket, const struct store_op *op);
