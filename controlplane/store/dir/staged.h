/*
 * A file, link, FIFO or directory that waits in the staging directory to take a key.
 *
 * A file has no name while the process has descriptors to spare, which is cheaper. Anything else is
 * named, and closed between calls.
 */
#pragma once

#include "controlplane/store/dir/visit.h"

struct staged {
    int fd;           /* or -1 */
    bool is_borrowed; /* the descriptor is not its own to close */
    bool budgeted;
    bool named;
    const struct partial *partial; /* whose content it is, and not `named` in staging; or NULL */
    uint64_t serial;
    enum item_type type;

    /* Set once it has its content and attributes. */
    bool complete;
    uint64_t digest;
    struct fingerprint fingerprint;
    uint64_t born_ns;
};

/* How far `write` has come. */
struct written {
    bool in_memory;
    bool is_reserved;
    uint64_t covered;    /* bytes, holes included */
    uint64_t dirty;      /* bytes not yet on their way to the disk */
    uint64_t huge_until; /* no huge page may be made below this */
};

/* Writing goes on at `offset`, and all before it is there. */
void written_resume(struct written *written, uint64_t offset);

/* What `staged` in a struct store_op points to. */
struct op_state {
    struct staged content;
    struct written written;
    struct partial *partial;     /* held; see resume.h */
    struct fingerprint as_left;  /* of its content, by the last call */
    struct checkpoint read_back; /* how far `resume` has come */
    bool cannot_fit;             /* even in the place of all partials */
    unsigned shard;
    bool watching;
    uint64_t sync_failures; /* when it joined the watch */
    GSList *notes;          /* names in the staging directory that go at the release */
};

struct staged_name {
    char text[24];
};

static const struct staged staged_nothing = {.fd = -1};

/* Makes it if need be. */
struct op_state *op_state_of(struct store_op *op);

struct staged_name staged_name(uint64_t serial);

/* Leaves it open: a file for writing, the rest with O_PATH. `target` is a symbolic link's. */
int staged_create(struct visit *visit, struct staged *staged, enum item_type type, mode_t mode,
                  const char *target);

/* Gives it attributes and xattrs, and notes in the op how it will land and what was dropped. */
int staged_complete(struct dir_store *store, struct staged *staged, struct store_op *op,
                    const struct attributes *attributes, struct bytes xattrs);

/*
 * Makes a copy, without attributes, of what a key holds. -ESTALE unless it has the fingerprint.
 * `cancelled` may be NULL.
 */
int staged_copy(struct visit *visit, struct staged *staged, const char *key,
                const struct item *original, const atomic_bool *cancelled);

/* The same of an open file, or of anything else that is open with O_PATH. */
int staged_copy_open(struct visit *visit, struct staged *staged, int fd, const struct statx *state,
                     const atomic_bool *cancelled);

/* Opens it again if it was closed. */
int staged_open(struct visit *visit, struct staged *staged, int flags);

/* Closes it, unless its descriptor is within the budget. */
int staged_rest(struct staged *staged);

/* Gives it a key's name in the entered parent; -EEXIST if that is taken. */
int staged_place(struct visit *visit, struct staged *staged, const char *name);

/* Closes it, and removes the name that it still has in staging. `visit` is needed only then. */
void staged_remove(struct visit *visit, struct staged *staged);
/* The same, and it is nothing afterwards. */
void staged_discard(struct visit *visit, struct staged *staged);
