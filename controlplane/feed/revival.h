/*
 * A directory that was deleted while another site wrote in it is revived: minted anew, above its
 * tombstone. Only a site that knows of that write and that delete for sure does so, having made one
 * of them. Any other could be waiting for the deletes of what is in it. On the steward's thread.
 */
#pragma once

#include "controlplane/steward/state.h"

/* Has the next look at a left-over directory mint it, if it is to be revived. */
void revival_consider(struct steward *steward, const char *directory);
/* The same for the directory of a key that was just minted. Of a placeholder, masters must speak.
 */
void revival_consider_parent(struct steward *steward, const char *key);
