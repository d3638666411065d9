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
    uint64_t judged; /* stands for what is no conflict; 0 if everything is */
    uint64_t time;   /* seconds since 1970 */
    bool to_history; /* what was judged goes there, and is not just deleted */
    bool for_move;   /* it goes back if nothing has taken the key */
    char label[NAME_MAX + 1];
};

/* What becomes of displaced content. If it changes at the last moment, it is a conflict. */
enum fate {
    FATE_CONFLICT,
    FATE_OVERWRITTEN,
    FATE_DELETED, /* of a directory: if it is empty */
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
                 const struct statx *found, enum fate fate, struct kept *kept);

/* The same for a name in another directory. The key is absent for a moment. */
int swap_move_over(struct visit *visit, int directory, const char *name, const char *key,
                   const struct statx *found, enum fate fate, struct kept *kept);

/* The same with nothing to take the key. */
int swap_remove(struct visit *visit, const char *key, const struct statx *found, enum fate fate,
                struct kept *kept);

/* The same for a file that lives on under another name. */
int swap_remove_name(struct visit *visit, const char *key, const struct statx *found,
                     struct kept *kept);

/* Finishes a replacement that a crash interrupted. */
int swap_recover(struct visit *visit, const struct swap *swap, const char *key, struct kept *kept);
