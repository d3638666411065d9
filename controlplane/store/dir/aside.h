/* Keeps displaced content as `.spate/conflicts/TIME/KEY`. */
#pragma once

#include "controlplane/store/dir/swap.h"

/* Moves `name` there from staging. Never replaces anything. */
int aside_keep(struct visit *visit, const char *name, const char *key, const struct swap *swap,
               struct kept *kept);

/* If a name in staging is a note, the label of the key that it tells of; else NULL. */
const char *aside_note_label(const char *name);

/* The path that a note tells of, if anything arrived there; else NULL. The caller frees it. */
char *aside_read_note(struct visit *visit, const char *note, const char *key);
