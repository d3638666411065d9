#pragma once

#include "controlplane/store/store.h"

/* False also if it cannot be listed. Blocks. */
bool store_is_empty(struct store *store);
