/* What the mount table says about following a tree. */
#pragma once

#include "controlplane/base/mount_table.h"

struct tree_mounts {
    char *summary; /* changes when a mount at, above or inside the tree does */
    char *reason;  /* why watches cannot see every change; or NULL */
};

/* `table` is the text of MOUNT_TABLE, and `location` is resolved. May block. */
struct tree_mounts tree_mounts_parse(const char *table, const char *location);
struct tree_mounts tree_mounts_read(const char *location);
void tree_mounts_clear(struct tree_mounts *mounts);
