/* Keeps stores apart from each other and from the home. All paths are resolved. Nothing blocks. */
#pragma once

#include "controlplane/config/place.h"

bool config_check_apart_from_home(const struct store_config *store, const char *home,
                                  GError **error);
bool config_check_apart_from_stores(const struct store_config *store, const struct config *config,
                                    GError **error);

/* Can anything be reached both beneath `path` and in the store, a volume's records included? */
bool config_store_overlaps(const struct places *places, const struct store_config *store,
                           const char *path);
