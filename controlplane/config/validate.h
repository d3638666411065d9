/* Every rule that a configuration must keep. Errors say what to do. Nothing here blocks. */
#pragma once

#include "controlplane/config/entry.h"

bool config_check_name(const char *noun, const char *name, GError **error);

/* The entry of that name, or NULL and an error. */
void *config_require(const struct entry_kind *kind, const struct config *config, const char *name,
                     GError **error);

/* Rewrites what an operator gave in the form that is stored: a default port, a tidy prefix. */
bool config_normalize(const struct entry_kind *kind, void *entry, const struct config *config,
                      GError **error);

/* All that can be told from the configuration itself. `own_key` is this site's word. */
bool config_validate(const struct config *config, const char *own_key, GError **error);
/* The same, and an error begins as config_blame() makes it. */
bool config_validate_and_blame(const struct config *config, const char *own_key, GError **error);
/* Has an error that is set begin with the entry's noun and name, as "task dr". Returns false. */
bool config_blame(const struct entry_kind *kind, const void *entry, GError **error);

/* The part of that which is about a store's location, and the options that go with its kind. */
bool config_check_location(const struct store_config *store, GError **error);

/* May the entry be changed so, or removed? Their results must still be validated. */
bool config_check_change(const struct entry_kind *kind, const struct config *config,
                         const void *before, const void *after, GError **error);
bool config_check_removal(const struct entry_kind *kind, const struct config *config,
                          const char *name, GError **error);

bool config_check_not_discarding(const struct store_config *store, GError **error);
bool config_check_task_is_free(const struct task_config *task, const struct config *config,
                               GError **error);
