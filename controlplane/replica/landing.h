/*
 * Lands what is staged, many keys at a time: save the intent; sync it and the content; publish the
 * names; sync them; commit the catalog; sync it; acknowledge. Landings overlap.
 */
#pragma once

#include "controlplane/replica/arrival.h"

void landing_add(struct arrival *arrival);
/* Has landing_consider() run later in this turn, if anything is staged. */
void landing_wake(struct dock *dock);
/* Begins a dock's landing, unless waiting a moment would make a larger one. */
void landing_consider(void *context);
