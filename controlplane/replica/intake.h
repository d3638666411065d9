/*
 * Asks for one file, or for what its partial lacks, and writes the pieces: in order, and on one
 * worker at a time. Another worker makes checkpoints meanwhile, and no piece waits for one.
 */
#pragma once

#include "controlplane/replica/arrival.h"

/* For an arrival whose put is staged. Sets its `intake`. */
void intake_begin(struct arrival *arrival);
/* Not while it is busy. */
void intake_free(struct intake *intake);
bool intake_is_busy(const struct intake *intake);

/* Takes over the chunk, unless the piece is not the one that is due. */
bool intake_add(struct arrival *arrival, struct chunk *chunk, const struct store_piece *piece);
