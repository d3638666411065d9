/* What has landed goes into the catalog here. On the steward's thread. */
#pragma once

#include "controlplane/catalog/intent.h"
#include "controlplane/steward/state.h"

/* Of a change that is durable in the store. */
void landed_log(struct steward *steward, const struct change *change, const struct peek *peek);
/* Of a directory's tombstone, where what is in the directory stays. */
void landed_log_outlived(struct steward *steward, const struct change *change);
/* Of a change that has failed: what the attempt did to a file must not pass for a user's change. */
void landed_log_failure(struct steward *steward, const struct change *change);
/* Lists what a change kept aside, if anything, whether or not it then landed. */
void landed_log_conflict(struct steward *steward, const struct change *change);
/* Once for each directory that keys landed in: if it is dead, its master must speak of it again. */
void landed_check_directory(struct steward *steward, const char *directory,
                            const struct store_op *op);
