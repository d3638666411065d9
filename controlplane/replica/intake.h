/* Writes the pieces of one file that was asked for: in order, and on one worker at a time. */
#pragma once

#include "controlplane/replica/arrival.h"

struct intake *intake_new(struct arrival *arrival);
/* Not while it is busy. */
void intake_free(struct intake *intake);
bool intake_is_busy(const struct intake *intake);

/* Takes over the chunk, unless the piece is not the one that is due. */
bool intake_add(struct arrival *arrival, struct chunk *chunk, const struct store_piece *piece);
