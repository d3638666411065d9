/* Which key of a target stands for which of the source, where a tree meets a bucket. */
#pragma once

#include "controlplane/catalog/catalog.h"

struct pairing {
    bool source_is_flat;
    bool target_is_flat;
    bool target_is_writable;
};

static inline bool pairing_crosses(const struct pairing *pairing)
{
    return pairing->source_is_flat != pairing->target_is_flat;
}

/* The target's name for what the source holds; NULL if it can have none. The caller g_free()s it.
 */
char *pairing_name(const struct pairing *pairing, const char *key, enum item_type type);
/* The reverse. It gives the root where no key would do, so ask pairing_matches() too. */
char *pairing_key(const struct pairing *pairing, const char *name, enum item_type type);
bool pairing_matches(const struct pairing *pairing, const char *key, enum item_type type,
                     const char *name);

/*
 * Does the source's catalog account for what a target holds under `name`? A tree has a directory
 * for any object beneath it, and keeps that when the object has gone.
 */
bool pairing_is_owed(const struct pairing *pairing, struct catalog *catalog, const char *name,
                     enum item_type type);

/* A store's `stat`, by which a name that only the other kind of store can hold is absent. */
void pairing_look_up(struct store *store, bool crosses, struct store_lookup *lookups, size_t count);
