/* Builds configurations for tests. */
#pragma once

#include "controlplane/config/entry.h"

char *new_key_word(void);
/* `text` is JSON with single quotes. Of a field that is given twice, the last counts. */
void *add_entry(struct config *config, const struct entry_kind *kind, const char *text);
void add_peer(struct config *config, const char *name, const char *key);
void assert_invalid(const struct config *config, const char *own_key, const char *words);
