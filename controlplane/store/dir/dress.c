#include "controlplane/store/dir/dress.h"

#include "controlplane/store/dir/acl.h"
#include "controlplane/store/xattrs.h"

#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* With less room than this, ENOSPC from an xattr is taken at its word. */
enum {
    ROOMY_BYTES = 4 * XATTRS_VALUE_MAX,
    ROOMY_INODES = 128, /* tmpfs charges xattrs to these, a KiB each */
};

static bool is_refusal(int result)
{
    return result == -EPERM || result == -EACCES || result == -EOPNOTSUPP || result == -ENOSYS ||
           result == -EINVAL || result == -EOVERFLOW || result == -E2BIG || result == -ERANGE;
}

static void drop(struct dressing *dressing, enum dropped_kind kind)
{
    dressing->dropped |= 1U << kind;
}

static mode_t present_mode(const struct dressing *dressing)
{
    return dressing->state.stx_mode & PERMISSION_BITS;
}

/* Some file systems accept a change and ignore it, so only a look tells what was refused. */
static int look_after(struct dressing *dressing, int result)
{
    if (result < 0 && !is_refusal(result))
        return result;
    return node_look(dressing->node.fd, "", &dressing->state);
}

static int change_mode(struct dressing *dressing, mode_t mode)
{
    if (mode == present_mode(dressing) || S_ISLNK(dressing->state.stx_mode))
        return 0;
    return look_after(dressing, node_set_mode(dressing->node, mode));
}

/* Tells the time of a write from one that the file system has clamped or rounded down. */
static bool shows_a_write(const struct statx *state, struct timespec set)
{
    struct statx_timestamp found = state->stx_mtime;
    if (found.tv_sec < state->stx_ctime.tv_sec - 1 || found.tv_sec > state->stx_ctime.tv_sec + 1)
        return false;
    return found.tv_sec > set.tv_sec ||
           (found.tv_sec == set.tv_sec && found.tv_nsec > set.tv_nsec) ||
           found.tv_sec + 2 < set.tv_sec || found.tv_nsec == state->stx_ctime.tv_nsec;
}

static int apply_time(struct dressing *dressing)
{
    dressing->modified = dressing->wanted.modified;
    if (node_has_time(&dressing->state, dressing->modified))
        return 0;
    struct timespec before = node_modified(&dressing->state);
    int set = node_set_time(dressing->node, dressing->modified);
    int result = look_after(dressing, set);
    if (result < 0 || node_has_time(&dressing->state, dressing->modified))
        return result;
    bool was_ignored = set < 0 || node_has_time(&dressing->state, before);
    if (!was_ignored && !dressing->fresh && shows_a_write(&dressing->state, dressing->modified))
        return 0;
    dressing->modified = node_modified(&dressing->state);
    drop(dressing, DROPPED_TIME);
    return 0;
}

static int apply_owners(struct dressing *dressing)
{
    uid_t owner = dressing->wanted.owner;
    gid_t group = dressing->wanted.group;
    bool owner_differs = dressing->state.stx_uid != owner;
    bool group_differs = dressing->state.stx_gid != group;
    if (!owner_differs && !group_differs)
        return 0;
    int result = or_errno(fchownat(dressing->node.fd, "", owner, group, AT_EMPTY_PATH));
    if (is_refusal(result) && owner_differs && group_differs)
        result = or_errno(fchownat(dressing->node.fd, "", -1, group, AT_EMPTY_PATH));
    result = look_after(dressing, result);
    if (dressing->state.stx_uid != owner || dressing->state.stx_gid != group)
        drop(dressing, DROPPED_OWNER);
    return result;
}

static mode_t allowed_mode(struct dressing *dressing)
{
    mode_t mode = dressing->wanted.mode & PERMISSION_BITS;
    mode_t barred = 0;
    if (!dressing->privileged && !S_ISDIR(dressing->state.stx_mode))
        barred = S_ISUID | S_ISGID;
    if (dressing->state.stx_uid != dressing->wanted.owner)
        barred |= S_ISUID;
    if (dressing->state.stx_gid != dressing->wanted.group)
        barred |= S_ISGID;
    if (mode & barred)
        drop(dressing, DROPPED_SETID);
    return mode & ~barred;
}

static void narrow_mode(struct dressing *dressing, mode_t mode)
{
    if (mode != dressing->mode && !S_ISLNK(dressing->state.stx_mode))
        drop(dressing, DROPPED_MODE);
    dressing->mode = mode;
}

/* Even the owner needs permission to read and write `user.` xattrs. */
static bool open_to_owner(struct dressing *dressing)
{
    mode_t before = present_mode(dressing);
    return change_mode(dressing, before | S_IRUSR | S_IWUSR) == 0 &&
           present_mode(dressing) != before;
}

static bool disk_has_room(int fd)
{
    struct statvfs disk;
    return fstatvfs(fd, &disk) == 0 && disk.f_bavail * disk.f_frsize >= ROOMY_BYTES &&
           (disk.f_files == 0 || disk.f_favail >= ROOMY_INODES);
}

static int set_xattr(struct dressing *dressing, const char *name, struct bytes value)
{
    int result = node_set_xattr(dressing->node, name, value);
    if (result == -EACCES && open_to_owner(dressing))
        result = node_set_xattr(dressing->node, name, value);
    if (result != -ENOSPC || !disk_has_room(dressing->node.fd))
        return result;
    /* ext4 says ENOSPC of an xattr that is too large. Or room has only just been made. */
    result = node_set_xattr(dressing->node, name, value);
    return result == -ENOSPC && disk_has_room(dressing->node.fd) ? -E2BIG : result;
}

static void drop_xattr(struct dressing *dressing, const char *name)
{
    drop(dressing, xattr_is_acl(name) ? DROPPED_ACL : DROPPED_XATTR);
}

static int remove_xattr(struct dressing *dressing, const char *name)
{
    if (!xattr_is_ordinary(name) && !dressing->privileged &&
        strcmp(name, "security.capability") != 0)
        return 0;
    int result = node_remove_xattr(dressing->node, name);
    if (result == -EACCES && xattr_is_ordinary(name) && open_to_owner(dressing))
        result = node_remove_xattr(dressing->node, name);
    if (!is_refusal(result))
        return result;
    /* Others, such as an SELinux label, are this machine's own. */
    if (xattr_is_ordinary(name))
        drop_xattr(dressing, name);
    return 0;
}

/* 1 if the file now has the xattr; 0 if it was dropped. */
static int apply_xattr(struct dressing *dressing, struct xattr xattr, struct bytes present)
{
    struct bytes old;
    bool had = xattrs_find(present, xattr.name, &old);
    if (had && bytes_equal(old, xattr.value))
        return 1;
    bool allowed = xattr_is_ordinary(xattr.name) || dressing->privileged;
    int result = allowed ? set_xattr(dressing, xattr.name, xattr.value) : -EPERM;
    if (!is_refusal(result))
        return result < 0 ? result : 1;
    drop_xattr(dressing, xattr.name);
    return had ? remove_xattr(dressing, xattr.name) : 0;
}

/* Settles `mode` too, which depends on what becomes of the group and of the ACL. */
static int apply_access_acl(struct dressing *dressing, struct bytes present)
{
    struct bytes given = {0};
    xattrs_find(dressing->xattrs, ACL_ACCESS_XATTR, &given);
    g_autofree uint8_t *acl = g_memdup2(given.data, given.length);
    if (dressing->state.stx_gid != dressing->wanted.group)
        narrow_mode(dressing, acl_narrow_for_other_group(acl, given.length, dressing->mode));
    if (!acl)
        return 0;
    if (memcmp(acl, given.data, given.length) != 0)
        drop(dressing, DROPPED_ACL);
    /* Setting it sets the mode, and a placeholder keeps its own until the end. */
    bool is_placeholder =
        S_ISDIR(dressing->state.stx_mode) && mode_is_placeholder(present_mode(dressing));
    acl_follow_mode(acl, given.length,
                    is_placeholder ? PLACEHOLDER_MODE : dressing->mode | dressing->lent);
    int held =
        apply_xattr(dressing, (struct xattr){ACL_ACCESS_XATTR, {acl, given.length}}, present);
    if (held == 0) {
        acl_follow_mode(acl, given.length, dressing->mode);
        narrow_mode(dressing, acl_mode_without(acl, given.length, dressing->mode));
    }
    return held < 0 ? held : look_after(dressing, 0);
}

static int apply_xattrs(struct dressing *dressing, struct bytes present)
{
    struct xattr xattr;
    struct bytes value;
    int result = 0;
    for (struct bytes rest = present; result >= 0 && xattrs_next(&rest, &xattr);) {
        if (!xattrs_find(dressing->xattrs, xattr.name, &value))
            result = remove_xattr(dressing, xattr.name);
    }
    /* The ACL goes first, where room for xattrs is short. */
    if (result >= 0)
        result = apply_access_acl(dressing, present);
    for (struct bytes rest = dressing->xattrs; result >= 0 && xattrs_next(&rest, &xattr);) {
        if (strcmp(xattr.name, ACL_ACCESS_XATTR) != 0)
            result = apply_xattr(dressing, xattr, present);
    }
    if (result >= 0 && (present.length > 0 || dressing->xattrs.length > 0))
        result = look_after(dressing, 0);
    return result;
}

static int replace_xattrs(struct dressing *dressing)
{
    if (dressing->fresh)
        return apply_xattrs(dressing, (struct bytes){0});
    g_autoptr(GByteArray) present = g_byte_array_new();
    int result = node_read_xattrs(dressing->node, present);
    if (result == -EACCES && open_to_owner(dressing))
        result = node_read_xattrs(dressing->node, present);
    return result < 0 ? result : apply_xattrs(dressing, bytes_of_array(present));
}

static int apply_mode(struct dressing *dressing)
{
    mode_t mode = dressing->mode | dressing->lent;
    int result = change_mode(dressing, mode);
    mode_t missed = S_ISLNK(dressing->state.stx_mode) ? 0 : mode ^ present_mode(dressing);
    if (missed & (S_ISUID | S_ISGID))
        drop(dressing, DROPPED_SETID);
    if (missed & ~(mode_t)(S_ISUID | S_ISGID))
        drop(dressing, DROPPED_MODE);
    dressing->mode ^= missed;
    return result;
}

static int apply_all(struct dressing *dressing)
{
    /* The time goes first, as setting it would hide a write made since the caller's look. */
    int result = apply_time(dressing);
    if (result == 0 && !dressing->fresh)
        result =
            change_mode(dressing, mode_on_the_way(present_mode(dressing), dressing->wanted.mode));
    /* A change of owner clears set-id bits and capabilities, so they follow it. */
    if (result == 0)
        result = apply_owners(dressing);
    if (result < 0)
        return result;
    dressing->mode = allowed_mode(dressing);
    result = replace_xattrs(dressing);
    result = result < 0 ? result : apply_mode(dressing);
    /* What `chattr` forbids is not beyond the file system, and will work once it is lifted. */
    bool is_locked = dressing->state.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND);
    return result == 0 && is_locked && dressing->dropped != 0 ? -EPERM : result;
}

int dress(struct dressing *dressing)
{
    struct fingerprint before = node_fingerprint(&dressing->state);
    uint64_t access = node_access_digest(&dressing->state);
    struct statx after;
    int result = apply_all(dressing);
    dressing->is_half_done =
        result < 0 && (node_look(dressing->node.fd, "", &after) < 0 ||
                       !node_matches(&after, &before) || node_access_digest(&after) != access);
    return result;
}
