/* Finds a second daemon with this member's id, as a copied home makes one. One thread at a time. */
#pragma once

#include "controlplane/cluster/hub.h"

struct twins;

struct twins *twins_new(const struct hub *hub);
void twins_free(struct twins *twins);

/*
 * To be called again and again while the link is up. Blocks. The later of two daemons gets an error
 * that is no outage.
 */
bool twins_check(struct twins *twins, GError **error);
