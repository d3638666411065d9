/* Where a source's versions are made. On the steward's thread. */
#pragma once

#include "controlplane/feed/sighting.h"

/*
 * Mints a version for a sighting, if it is still news, with `flags` of enum record_flag. Returns
 * false if the key was minted since the look began at `head`: it must then be looked at again,
 * because nothing tells which look was the later.
 */
bool mint_sighting(struct steward *steward, const struct sighting *sighting, uint64_t head,
                   unsigned flags);
