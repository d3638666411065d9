/* Keeps stores apart from each other and from the home. All paths are resolved. Nothing blocks. */
#pragma once

#include "controlplane/config/place.h"

bool config_check_apart_from_home(const struct store_config *store, const char *home,
                                  GError **error);

/* Maps the id of each store that overlaps another to one such. It points into `config`. */
GHashTable *config_find_overlaps(const struct config *config, const struct places *places);
/* `store`, or a copy of it, was in the configuration that gave `overlaps`. */
bool config_check_apart_from_stores(const struct store_config *store, GHashTable *overlaps,
                                    GError **error);

/* Can anything be reached both beneath `path` and in the store, a volume's records included? */
bool config_store_overlaps(const struct places *places, const struct store_config *store,
                           const char *path);
