#pragma once

#include "controlplane/store/store.h"

/* Are its runs in order and within its span, and that within a file of this size? */
bool store_piece_is_valid(const struct store_piece *piece, uint64_t size);
