#include "controlplane/store/dir/acl.h"

#include <linux/posix_acl.h>
#include <stdbool.h>
#include <sys/stat.h>

/* A version of four bytes, then entries: a tag of two, permissions of two, and an id of four. */
enum {
    HEADER_SIZE = 4,
    ENTRY_SIZE = 8,
    PERMISSIONS_AT = 2,
    EVERYTHING = 07,
};

static bool has_entry(const uint8_t *acl, size_t length, uint8_t tag)
{
    for (size_t at = HEADER_SIZE; at + ENTRY_SIZE <= length; at += ENTRY_SIZE) {
        if (acl[at] == tag)
            return true;
    }
    return false;
}

/* What every entry with this tag allows, through `mask`; everything if there is none. */
static mode_t least_allowed(const uint8_t *acl, size_t length, uint8_t tag, mode_t mask)
{
    mode_t allowed = EVERYTHING;
    for (size_t at = HEADER_SIZE; at + ENTRY_SIZE <= length; at += ENTRY_SIZE) {
        if (acl[at] == tag)
            allowed &= acl[at + PERMISSIONS_AT] & mask;
    }
    return allowed;
}

static void set_entry(uint8_t *acl, size_t length, uint8_t tag, mode_t allowed)
{
    for (size_t at = HEADER_SIZE; at + ENTRY_SIZE <= length; at += ENTRY_SIZE) {
        if (acl[at] == tag)
            acl[at + PERMISSIONS_AT] = allowed & EVERYTHING;
    }
}

static mode_t with_classes(mode_t mode, mode_t group, mode_t other)
{
    return (mode & ~(mode_t)(S_IRWXG | S_IRWXO)) | group << 3 | other;
}

void acl_follow_mode(uint8_t *acl, size_t length, mode_t mode)
{
    set_entry(acl, length, ACL_USER_OBJ, mode >> 6);
    set_entry(acl, length, has_entry(acl, length, ACL_MASK) ? ACL_MASK : ACL_GROUP_OBJ, mode >> 3);
    set_entry(acl, length, ACL_OTHER, mode);
}

mode_t acl_narrow_for_other_group(uint8_t *acl, size_t length, mode_t mode)
{
    mode_t mask = mode >> 3 & EVERYTHING;
    mode_t other = mode & EVERYTHING;
    if (!has_entry(acl, length, ACL_MASK))
        return with_classes(mode, mask & other, mask & other);
    mode_t group = least_allowed(acl, length, ACL_GROUP_OBJ, EVERYTHING);
    set_entry(acl, length, ACL_GROUP_OBJ,
              group & other & least_allowed(acl, length, ACL_GROUP, EVERYTHING));
    return with_classes(mode, mask, other & group & mask);
}

mode_t acl_mode_without(const uint8_t *acl, size_t length, mode_t mode)
{
    if (!has_entry(acl, length, ACL_GROUP_OBJ))
        return with_classes(mode, 0, 0);
    /* A named entry can deny what the group or the rest of the world may do. */
    mode_t mask = mode >> 3 & EVERYTHING;
    mode_t users = least_allowed(acl, length, ACL_USER, mask);
    return with_classes(mode, least_allowed(acl, length, ACL_GROUP_OBJ, mask) & users,
                        mode & users & least_allowed(acl, length, ACL_GROUP, mask));
}
