/* Paths that an operator gives with a command, judged against the stores. */
#pragma once

#include "controlplane/config/config.h"

/*
 * The key that `path` means, which is from the store's root or is absolute; or NULL. Does not
 * block. The caller g_free()s it.
 */
char *config_key_of(const struct store_config *store, const char *path, GError **error);

/*
 * `path` resolved, if it is absolute and apart from the resolved home and from `stores`; or NULL.
 * Blocks. The caller g_free()s it.
 */
char *config_place_apart(const char *path, const char *home, const GPtrArray *stores,
                         GError **error);
