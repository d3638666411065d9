/* What one call into the store has open: the verified root, and the last key's parent. */
#pragma once

#include "controlplane/store/dir/hold.h"
#include "controlplane/store/dir/root.h"

struct visit {
    struct dir_store *store;
    int error; /* of opening the root; every function here then returns it */
    struct root root;
    int staging;
    unsigned shard;
    /* Of the op that is being committed: */
    bool spares_writers;
    bool has_left_trace; /* for recovery to deal with, if it fails now */

    bool has_parent;
    int parent; /* a descriptor, or why there is none */
    struct hold parent_hold;
    size_t parent_length;
    char parent_key[KEY_MAX + 1];

    int history;        /* the directory that last took a key into the history, or -1 */
    char *history_path; /* that key up to its last part */
    uint64_t history_time;
    int linked; /* where the history keeps copies of files with several names, or -1 */
};

/* Ended whether it failed or not. */
int visit_begin(struct visit *visit, struct store *store);
void visit_end(struct visit *visit);

/* The last part of a key; empty for the root. */
const char *visit_name(const char *key);

/*
 * Checks the key, and returns a descriptor of its parent that lasts until another parent is
 * entered. The root is its own parent.
 */
int visit_enter(struct visit *visit, const char *key);

/* If the directory is not left as it was, `flush` fails, and recovery then puts it right. */
void visit_release(struct visit *visit, struct hold *hold);

/* The next key's parent is opened afresh. */
void visit_leave_parent(struct visit *visit);

/* Comes before any change to the entered parent's entries. */
int visit_change_parent(struct visit *visit);

/* Enters, and looks at the key. */
int visit_look(struct visit *visit, const char *key, struct statx *state);

/* Enters, opens the key with O_PATH, and looks at it. The caller closes it. */
int visit_open_path(struct visit *visit, const char *key, struct statx *state);

/* Checks the key, and opens it with O_PATH as a directory. The caller closes it. */
int visit_open_directory(struct visit *visit, const char *key);

/* Looks at a child of any directory in the store. */
int visit_look_in(const struct visit *visit, int directory, const char *name, struct statx *state);

/* The staging directory, until the visit ends or uses another. -EROFS in a source. */
int visit_staging(struct visit *visit);

/* node_move() out of the staging directory, which is open. */
int visit_move_from_staging(struct visit *visit, const char *from, int directory, const char *to);

/* Chooses the staging directory. 0 is the main one; the others exist on remote storage. */
void visit_use_shard(struct visit *visit, unsigned shard);

/* Does this result of a look say that there is no such key? */
static inline bool visit_found_nothing(int result)
{
    return result == -ENOENT || result == -ENOTDIR || result == -ELOOP;
}
