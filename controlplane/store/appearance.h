/*
 * A directory's attributes in brief. Its fingerprint moves with every key that lands in it, so in a
 * store that accepts, this is what tells a user's change.
 */
#pragma once

#include "controlplane/store/store.h"

#include <sys/stat.h>

struct appearance {
    uint64_t sum; /* of the mode, the owner and the xattrs that can be set; 0: not known */
    uint32_t mode;
    struct timespec modified;
    int error; /* why appearance_read() could not tell; not stored */
};

struct appearance appearance_of(const struct attributes *attributes, struct bytes xattrs,
                                bool privileged);
/* Blocks. Not known if the directory cannot be looked at. */
struct appearance appearance_read(struct store *store, const char *key,
                                  const struct item *directory, bool privileged);

static inline bool appearance_equal(const struct appearance *a, const struct appearance *b)
{
    return a->sum == b->sum && wrapped_ns(a->modified) == wrapped_ns(b->modified);
}

static inline bool appearance_is_placeholder(const struct appearance *appearance)
{
    return mode_is_placeholder(appearance->mode);
}
