/*
 * A key's xattrs as one string of bytes, which is sent. Equal sets pack to equal bytes.
 *
 * Each, in ascending order of name: the name, a NUL, the value's length (32 bits, little-endian)
 * and the value.
 */
#pragma once

#include "controlplane/store/item.h"

#include <glib.h>

#define ACL_ACCESS_XATTR "system.posix_acl_access"
#define ACL_DEFAULT_XATTR "system.posix_acl_default"

enum {
    XATTRS_NAME_MAX = 255,
    XATTRS_VALUE_MAX = 64 * 1024,
};

struct xattr {
    const char *name;
    struct bytes value;
};

/*
 * Sorts `xattrs` and makes them the content of `packed`. -E2BIG beyond a limit, XATTRS_MAX among
 * them; -EINVAL for an empty or repeated name.
 */
int xattrs_pack(struct xattr *xattrs, size_t count, GByteArray *packed);

/* Could xattrs_pack() have made these bytes? */
bool xattrs_are_valid(struct bytes packed);

/* Takes the first xattr off `rest`, pointing into it. False at the end, or at malformed bytes. */
bool xattrs_next(struct bytes *rest, struct xattr *xattr);

bool xattrs_find(struct bytes packed, const char *name, struct bytes *value);

bool xattr_is_acl(const char *name);
/* One that needs no privilege: a user's, or an ACL. */
bool xattr_is_ordinary(const char *name);
