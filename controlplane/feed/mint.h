/* Where versions are made. On the steward's thread. */
#pragma once

#include "controlplane/feed/sighting.h"

/*
 * Mints a version for a sighting, if it is still news, with `flags` of enum record_flag. `known` is
 * the key's record. Returns false if the key was logged since the look began at `head`: it must
 * then be looked at again, because nothing tells which look was the later.
 */
bool mint_sighting(struct steward *steward, const struct sighting *sighting,
                   const struct record *known, uint64_t head, unsigned flags);
/* The same in a flat store, whether or not it is news. */
bool mint_anew(struct steward *steward, const struct sighting *sighting, const struct record *known,
               uint64_t head, unsigned flags);
/* Gives what a key holds a version above `version`, unless something is landing there. */
void mint_above(struct steward *steward, const char *key, const struct version *version);
