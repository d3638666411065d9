#pragma once

#include "controlplane/store/store.h"

/* Refuses an op whose keys, attributes or xattrs, which come from a peer, make no sense. */
int stage_check_op(const struct store_op *op);
