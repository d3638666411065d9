/*
 * Replacing what a key holds, and putting away what was displaced.
 *
 * The new item takes a name in staging that says all that recovery needs, and is exchanged with the
 * key. So at any moment that name holds the new item, or the displaced one.
 */
#pragma once

#include "controlplane/store/dir/staged.h"

/* What a name in staging says. */
struct swap {
    uint64_t serial; /* the new item's */
    uint64_t inode;  /* the new item's */
    uint64_t judged; /* node_digest() of what may be deleted; 0 if nothing may */
    uint64_t time;   /* seconds since 1970 */
    char label[NAME_MAX + 1];
};

/* Where displaced content went. The caller frees both. */
struct kept {
    char *path; /* from the root */
    char *note; /* a name in staging, from which recovery learns `path` */
};

/* Stands for a key in a name: the key, escaped, or a hash of a long one. The caller frees it. */
char *swap_label(const char *key);
/* The key; for a long one, its hash. NULL if it is no label. The caller frees it. */
char *swap_key_of_label(const char *label);

bool swap_parse(const char *name, struct swap *swap);

/*
 * Puts `staged` in the place of `found`, at a key whose parent is entered for change. -ENOENT if
 * the key has vanished; `staged` can then still be placed.
 */
int swap_replace(struct visit *visit, struct staged *staged, const char *key,
                 const struct statx *found, bool keep, struct kept *kept);

/* Finishes a replacement that a crash interrupted. */
int swap_recover(struct visit *visit, const struct swap *swap, const char *key, struct kept *kept);
