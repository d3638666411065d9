/*
 * Going through directories that may be changing. `holds` is NULL where no mode can be in the way.
 * A handler's result other than 0 ends the walk, and is returned.
 */
#pragma once

#include "controlplane/store/dir/hold.h"

typedef int name_handler(void *context, const char *name);

/* Every name in an open directory. */
int walk_names(struct holds *holds, int directory, name_handler *handle, void *context);

/* -ENOTEMPTY if the directory at `path` from `base` has anything in it. */
int walk_expect_empty(struct holds *holds, int base, const char *path);

struct walk_entry {
    int directory;
    const char *name;
    const char *path; /* from the base */
    struct statx state;
};

typedef int entry_handler(void *context, const struct walk_entry *entry);

/* Everything beneath `path` from `base`, parents first. What vanishes is left out. */
int walk_tree(struct holds *holds, int base, const char *path, entry_handler *handle,
              void *context);
