/* The key of each watched directory. Touches no file system. One thread at a time. */
#pragma once

#include "controlplane/feed/notifier.h"

#include <glib.h>

struct watch {
    struct watch *parent; /* NULL in the root, and in the top of a retired subtree */
    char *name;           /* without a parent, the whole key */
    GHashTable *children; /* by name; or NULL */
    struct watch_id *id;  /* only as long as it needs to be; NULL if it is not watched */
    uint64_t device;
    uint64_t inode;
    uint32_t serial;
    uint32_t checked; /* the tree's user may note here when it last trusted `children` */
    bool refused;     /* the kernel would not watch it */
};

struct watch_tree {
    struct watch *root;
    GHashTable *by_id;
    /* Subtrees that lost their place keep their keys until their queued notices have been read. */
    GHashTable *retired; /* to the round in which they did */
    uint32_t round;
    uint32_t serial;
    size_t count;
    size_t refused;
};

void watch_tree_init(struct watch_tree *tree);
void watch_tree_clear(struct watch_tree *tree);

struct watch *watch_tree_find(const struct watch_tree *tree, const char *key);
struct watch *watch_tree_find_id(const struct watch_tree *tree, const struct watch_id *id);
/* Sets `key` to that of `name` in the directory; an empty name is the directory. */
void watch_tree_key(const struct watch *directory, const char *name, GString *key);

/* Finds the key's watch, or makes it and its missing parents, without ids. */
struct watch *watch_tree_make(struct watch_tree *tree, const char *key);
void watch_tree_set_id(struct watch_tree *tree, struct watch *watch, const struct watch_id *id);
void watch_tree_set_refused(struct watch_tree *tree, struct watch *watch, bool refused);

/* Neither takes the root. Both take all that is beneath along. `key` must be vacant. */
void watch_tree_move(struct watch_tree *tree, struct watch *watch, const char *key);
void watch_tree_retire(struct watch_tree *tree, struct watch *watch);

/* Frees what was retired before this round, and calls `unwatch` with each id. */
void watch_tree_reap(struct watch_tree *tree, void (*unwatch)(void *, const struct watch_id *),
                     void *context);
