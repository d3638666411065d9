/* Gives what a key already holds the attributes of an op, and fills in how it landed. */
#pragma once

#include "controlplane/store/dir/visit.h"

/* -ESTALE unless the key holds what the op expects. */
int adopt(struct visit *visit, struct store_op *op);

/* For whichever directory `fd` is. */
int adopt_directory(struct visit *visit, struct store_op *op, int fd);
