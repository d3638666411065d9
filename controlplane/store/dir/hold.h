/*
 * Keeps a replica's directories' modes and times true while workers are in them.
 *
 * The first to hold a directory notes its mode and time. Each who changed its entries puts the time
 * back. A daemon that is bound by permissions lends itself the owner's, and the last to leave takes
 * them away. No lock is kept between calls, so holds may nest in any order.
 */
#pragma once

#include "controlplane/store/dir/dress.h"

struct holds;

/* One thread's. All zeros is no hold. */
struct hold {
    struct held_directory *directory;
    int fd; /* the caller's, open until the release */
    bool changed_entries;
};

struct holds *holds_new(void);
void holds_free(struct holds *holds);

/* Can a directory's mode keep this process out? False for NULL: a source is never changed. */
bool holds_are_needed_for_access(const struct holds *holds);

/* Takes the hold, or adds to it. `access` is the owner's permissions that are needed. */
int hold_take(struct holds *holds, struct hold *hold, int fd, mode_t access);
/* Fails if the time or the mode could not be put back. */
int hold_release(struct hold *hold);

/* dress() for a held directory; fills in `node`, `lent` and `state`. */
int hold_dress(struct hold *hold, struct dressing *dressing);

/* The directory as it will be when all have left it. */
int hold_describe(struct hold *hold, struct statx *state, GByteArray *xattrs);

/* Sets what holding can upset: the owner's permissions and the time. 1 if either differed. */
int hold_restore(struct hold *hold, mode_t mode, struct timespec modified);
