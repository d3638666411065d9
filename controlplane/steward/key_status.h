/* `spate stat`. On the steward's thread. */
#pragma once

#include "controlplane/steward/state.h"

/* NULL if the catalog has never heard of the key. */
json_t *key_status(struct steward *steward, const char *key);

/* As the control socket says it. Any thread. */
const char *item_type_name(enum item_type type);
