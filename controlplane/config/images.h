/* The look at a volume's image or device as it is added or reset. Calls block. */
#pragma once

#include "controlplane/config/config.h"

/* A volume's location as it is stored, or NULL. The caller g_free()s it. */
char *config_resolve_volume(const char *location, GError **error);

/*
 * Readies the image of `store`, unless another of `config`'s stores has the same under any name.
 * Returns its identity, or NULL. The caller g_free()s it.
 */
char *config_prepare_volume(const struct store_config *store, const struct config *config,
                            const char *home, bool reset, GError **error);
