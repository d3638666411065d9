/*
 * Joins the strands that a peer opens, each on its own core, into braids. Until its braid is whole
 * a strand is loose, and belongs to its core, which makes these calls.
 */
#pragma once

#include "dataplane/bond.h"

void gathering_add(struct bond *bond, struct stream *strand);

/* Takes over a strand's first message. The last of a braid announces its stream. */
void gathering_hear_head(struct bond *bond, struct stream *strand, struct chunk *head);

/*
 * Closes the strand if it is still loose. Its stream is then never announced, even if all of it was
 * acknowledged: a connection that is not yet confirmed acknowledges, but hands nothing on.
 */
void gathering_withdraw(struct bond *bond, struct stream *strand);
