/* Keeps displaced content as `.spate/conflicts/TIME/KEY` or `.spate/history/TIME/KEY`. */
#pragma once

#include "controlplane/store/dir/swap.h"

/* Moves `name` from staging to the conflicts. Never replaces anything. */
int aside_keep(struct visit *visit, const char *name, const char *key, const struct swap *swap,
               struct kept *kept);

/* The same to the history. */
int aside_keep_in_history(struct visit *visit, const char *name, const char *key, uint64_t time);

/* Gives a file outside the tree another name there, if the key's place in that second is free. */
int aside_link_in_history(struct visit *visit, int directory, const char *name, const char *key,
                          uint64_t time);

/* Was a move there cut short when the file had both names? */
bool aside_is_in_history(struct visit *visit, const char *name, const char *key, uint64_t time);

/* The second that a folder's name stands for; false if it is not one of ours. */
bool aside_folder_time(const char *folder, uint64_t *time);

/* If a name in staging is a note, the label of the key that it tells of; else NULL. */
const char *aside_note_label(const char *name);

/* The path that a note tells of, if anything arrived there; else NULL. The caller frees it. */
char *aside_read_note(struct visit *visit, const char *note, const char *key);
