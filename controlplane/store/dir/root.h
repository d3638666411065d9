/* A store's root: how it is known again, and Spate's own directories in it. */
#pragma once

#include "controlplane/store/dir/calls.h"
#include "controlplane/store/dir/node.h"
#include "controlplane/store/key.h"
#include "controlplane/store/mark.h"

#include <sys/vfs.h>

#define ROOT_STAGING MARK_STAGING
#define ROOT_PARTIAL "partial"
#define ROOT_SHARDS "shards"
#define ROOT_CONFLICTS "conflicts"
#define ROOT_HISTORY "history"
#define ROOT_LINKED "linked"
#define ROOT_JOURNAL "journal"

struct root {
    int fd; /* O_PATH */
    struct statx state;
    struct statfs disk;
};

/* -ENOMEDIUM unless it is the root that was added. `error` may be NULL. */
int root_open(struct dir_store *store, struct root *root, GError **error);

/* Is it on a file system that has no disk behind it? */
bool root_is_in_memory(const struct root *root);

/*
 * Opens `.spate/NAME` for reading, making it if need be: open to nobody else, and with nothing for
 * new files to inherit.
 */
int root_open_private(struct holds *holds, const struct root *root, const char *name);

/* Opens `.spate/NAME` with O_PATH, if it is there. */
int root_find_private(struct holds *holds, const struct root *root, const char *name);
