/* A file's other names: its hard links at a replica, and the key that it was renamed from. */
#pragma once

#include "controlplane/catalog/catalog.h"

struct sibling {
    char *key; /* NULL if there is none; the caller g_free()s it */
    struct fingerprint fingerprint;
    unsigned dropped;
};

/* A landed name of the file that `link` marks. */
struct sibling catalog_find_sibling(struct catalog *catalog, const struct link_mark *link);
/* That name is no longer fit to be linked to. */
void catalog_drop_sibling(struct catalog *catalog, const struct record *record);

/* Comes right before logging a record with RECORD_MOVED; without it, the key's last move stays. */
void catalog_set_move(struct catalog *catalog, const char *key, const struct move *move);
/* Of a record with RECORD_MOVED, whose flags say if it is intact. The caller g_free()s `from`. */
struct move catalog_move(struct catalog *catalog, const char *key);

/* For catalog_log(). */
void catalog_put_sibling(struct catalog *catalog, const char *key, const struct record *record);
void catalog_delete_move(struct catalog *catalog, const char *key);
