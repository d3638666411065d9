/* What has landed goes into the catalog here. On the steward's thread. */
#pragma once

#include "controlplane/catalog/intent.h"
#include "controlplane/steward/state.h"

/* Of a change that is durable in the store. */
void landed_log(struct steward *steward, const struct change *change);
/* Lists what a change kept aside, if anything, whether or not it then landed. */
void landed_log_conflict(struct steward *steward, const struct change *change);
