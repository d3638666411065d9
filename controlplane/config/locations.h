/* The looks at a store's location as it is added, reset or redirected. Calls block. */
#pragma once

#include "controlplane/config/config.h"

struct sample;

/* The location without symbolic links, or NULL. It writes nothing. The caller g_free()s it. */
char *location_resolve(const char *location, GError **error);

struct location_visit {
    const struct config *future; /* with the store in it */
    const char *home;
    const atomic_bool *cancelled;
    bool reset;
};

/* Makes what a resolved store lacks, and gives its location as it is stored and its identity. */
bool location_ready(const struct store_config *store, const struct location_visit *visit,
                    char **location, char **identity, GError **error);
/* Whether that is likely to succeed. It writes nothing. */
bool location_check(const struct store_config *store, const struct location_visit *visit,
                    GError **error);
/* Adds the paths that location_ready() may make, each after its parent. */
void location_list_missing(const struct store_config *store, GPtrArray *paths);

/* Does a bucket that was opened by other options still lead to the same store? */
bool location_try_way(struct store *opened, const struct sample *sample, GError **error);
