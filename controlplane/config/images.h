/* The look at a volume's image or device as it is added or reset. Calls block. */
#pragma once

#include "controlplane/config/locations.h"

/* A volume's location as it is stored, or NULL. The caller g_free()s it. */
char *config_resolve_volume(const char *location, GError **error);

/*
 * Readies the image of `store`, unless another store has the same under any name. Returns what
 * image_prepare() does.
 */
char *config_prepare_volume(const struct store_config *store, const struct location_visit *visit,
                            bool only_look, GError **error);
