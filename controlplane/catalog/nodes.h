/* Keys by inode: how a rename is told from a new file, and a file's other names found.
 */
#pragma once

#include "controlplane/catalog/catalog.h"

/* Are these one file or directory, changed or not? */
bool nodes_same(const struct item *a, const struct item *b);

/* For catalog_log(). Returns whether the key is the first of several names that a file has here. */
bool nodes_update(struct catalog *catalog, const char *key, const struct item *before,
                  const struct item *after);

/* These see what is committed, on any thread. The caller frees what they give. */
char *nodes_last_key(const struct catalog *catalog, uint64_t id);
/* Up to `most` keys that had the inode when it had several names, or before its last key did. */
GPtrArray *nodes_names(const struct catalog *catalog, uint64_t id, size_t most);
