/* A file's other names: its hard links at a replica, and the key that it was renamed from. */
#pragma once

#include "controlplane/catalog/catalog.h"

/* A landed name of the file that `link` marks, or NULL. The caller g_free()s it. */
char *catalog_find_sibling(struct catalog *catalog, const struct link_mark *link,
                           struct record *sibling);
/* That name is no longer fit to be linked to. */
void catalog_drop_sibling(struct catalog *catalog, const struct record *record);

/* Comes right before logging a record with RECORD_MOVED; without it, the key's last move stays. */
void catalog_set_move(struct catalog *catalog, const char *key, const char *from,
                      const struct pedigree *tombstone);
/* The key that a record with RECORD_MOVED came from, for the caller to g_free(). */
char *catalog_move(struct catalog *catalog, const char *key, struct pedigree *tombstone);

/* For catalog_log(). */
void catalog_put_sibling(struct catalog *catalog, const char *key, const struct record *record);
void catalog_delete_move(struct catalog *catalog, const char *key);
