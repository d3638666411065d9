/*
 * A replica's tree as it was at a moment, read while landings go on. For one thread.
 *
 * A key's first memo since the moment says what it held; with none, it holds that still. A memo is
 * written before its change, so the tree is looked at first and the journal second.
 */
#pragma once

#include "controlplane/store/dir/memo.h"

struct past;

/* `journal` is its directory. That and the visit outlast the past, which is closed in any case. */
int past_open(struct visit *visit, int journal, uint64_t moment, struct past **opened);
void past_close(struct past *past);

/* The memo lasts until the next call of this function. */
int past_look(struct past *past, const char *key, const struct memo **memo);

/* Adds to a set of strings the keys of a directory's children, and perhaps of some that it lacked.
 */
int past_list(struct past *past, const char *directory, GHashTable *keys);

/* Opens the content of a file, wherever it is now. -ENOENT if it is gone. */
int past_open_content(struct past *past, const char *key, const struct item *file);
