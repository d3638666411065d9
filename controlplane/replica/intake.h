/*
 * Asks for one file, or for what its partial lacks, and writes the pieces: in order, and on one
 * worker at a time. Another worker makes checkpoints meanwhile, and no piece waits for one.
 *
 * Pieces may come as patches, if the file has a base. When one of those cannot be made, the intake
 * asks again from there, and drops what comes until the master has gone back.
 */
#pragma once

#include "controlplane/replica/arrival.h"

/* The span of the file that one message brings. */
struct portion {
    uint64_t offset;
    uint64_t end;
    bool is_patch;
};

/* For an arrival whose put is staged. Sets its `intake`. */
void intake_begin(struct arrival *arrival);
/* Not while it is busy. */
void intake_free(struct intake *intake);
bool intake_is_busy(const struct intake *intake);

/* Takes over the chunk, unless the portion is not the one that is due. */
bool intake_add(struct arrival *arrival, struct chunk *chunk, const struct portion *portion);
/* NOTE_WANT_SUMS or NOTE_REWOUND. False if it is nonsense. */
bool intake_hear(struct arrival *arrival, const struct note *note);
