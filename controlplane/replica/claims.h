/*
 * Who waits for whom at a replica:
 *
 * - a key has one arrival in hand, which holds its old name too if it was renamed;
 * - a file with several names has one, until a name has landed;
 * - a name that is being linked to, and an offer of it as a file with one name, take turns;
 * - what is to replace or remove a directory waits for the earlier arrivals that leave it;
 * - what is beneath a key that is to be no directory waits for that;
 * - what finds something in its path waits for the directory that is about to replace that;
 * - what finds a user's change in a writable store waits until that is minted.
 *
 * Keys are taken all at once, and the first to be taken, so these waits form no circle.
 */
#pragma once

#include "controlplane/replica/arrival.h"

/* For a new arrival. It goes on to be judged, now or later. */
void claims_begin(struct arrival *arrival);
/* Returns false if no directory above it is arriving. */
bool claims_wait_for_path(struct arrival *arrival);
/* Has a key beneath its own landed, or is one about to? */
bool claims_any_beneath(const struct arrival *arrival);
/* The same, without what is left over or only asked for. */
bool claims_any_alive_beneath(const struct arrival *arrival);
/* The name that it was to be linked to is not as the catalog said. */
void claims_seek_other_sibling(struct arrival *arrival);
void claims_wait_for_mint(struct arrival *arrival);
void claims_admit_minted(struct inflow *inflow);
void claims_release(struct arrival *arrival);
