#pragma once

#include "controlplane/store/store.h"

/* False also if it cannot be listed. Blocks. */
bool store_is_empty(struct store *store);
/* Of a flat store: whether its listing shows a byte, or is too long to be read for one. Blocks. */
bool store_shows_content(struct store *store);
