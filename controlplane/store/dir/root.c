#include "controlplane/store/dir/root.h"

#include "controlplane/base/error.h"
#include "controlplane/base/file_io.h"
#include "controlplane/base/text.h"
#include "controlplane/store/dir/acl.h"
#include "controlplane/store/dir/beneath.h"
#include "controlplane/store/dir/dir.h"
#include "controlplane/store/dir/remote.h"
#include "controlplane/store/mark.h"
#include "controlplane/store/xattrs.h"

#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MARKED_IDENTITY "dir1:mark:"
#define INODE_IDENTITY "dir1:inode:"

bool root_is_in_memory(const struct root *root)
{
    return root->disk.f_type == TMPFS_MAGIC || root->disk.f_type == RAMFS_MAGIC;
}

static int open_path(const char *location)
{
    return or_errno(open(location, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

static int open_location(const char *location, struct root *root)
{
    root->fd = open_path(location);
    int result = root->fd < 0 ? root->fd : node_look(root->fd, "", &root->state);
    return result < 0 ? result : or_errno(fstatfs(root->fd, &root->disk));
}

static int make_private(int fd)
{
    struct node node = {fd, false};
    struct statx state;
    int result = node_look(fd, "", &state);
    if (result < 0 || ((state.stx_mode & PERMISSION_BITS) == S_IRWXU && state.stx_uid == geteuid()))
        return result;
    /* Some file systems have one owner and one mode for everything. */
    if (fchown(fd, geteuid(), -1) < 0 && errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS)
        return -errno;
    result = node_set_mode(node, S_IRWXU);
    bool has_no_modes = result == -EOPNOTSUPP || result == -ENOSYS ||
                        (result == -EPERM && state.stx_uid == geteuid());
    return has_no_modes ? 0 : result;
}

static int open_or_make(int directory, const char *name)
{
    int fd = node_open_to_read(directory, name, O_DIRECTORY, false);
    if (fd == -ENOENT) {
        if (mkdirat(directory, name, S_IRWXU) < 0 && errno != EEXIST)
            return -errno;
        fd = node_open_to_read(directory, name, O_DIRECTORY, false);
    }
    int result = fd < 0 ? fd : make_private(fd);
    if (result < 0)
        node_close(&fd);
    return result < 0 ? result : fd;
}

static int make_reserved(struct holds *holds, const struct root *root)
{
    struct hold hold = {0};
    int fd = hold_take(holds, &hold, root->fd, S_IWUSR | S_IXUSR);
    hold.changed_entries = true;
    if (fd == 0)
        fd = open_or_make(root->fd, KEY_RESERVED);
    hold_release(&hold);
    return fd;
}

int root_open_private(struct holds *holds, const struct root *root, const char *name)
{
    int reserved = beneath_open(holds, root->fd, KEY_RESERVED);
    if (reserved == -ENOENT)
        reserved = make_reserved(holds, root);
    int fd = reserved < 0 ? reserved : open_or_make(reserved, name);
    node_close(&reserved);
    struct node node = {fd, false};
    if (fd >= 0 && node_has_xattr(node, ACL_DEFAULT_XATTR)) {
        int result = node_remove_xattr(node, ACL_DEFAULT_XATTR);
        if (result < 0) {
            close(fd);
            return result;
        }
    }
    return fd;
}

int root_find_private(struct holds *holds, const struct root *root, const char *name)
{
    g_autofree char *path = key_join(KEY_RESERVED, name);
    return beneath_open(holds, root->fd, path);
}

static int read_mark(struct holds *holds, const struct root *root, char **identity)
{
    int reserved = beneath_open(holds, root->fd, KEY_RESERVED);
    int fd = reserved < 0 ? reserved : node_open_to_read(reserved, MARK_FILE, 0, true);
    char text[MARK_MAX + 1] = {0};
    int result = fd < 0 ? fd : or_errno(pread(fd, text, MARK_MAX, 0));
    node_close(&fd);
    node_close(&reserved);
    return result < 0 ? result : mark_parse(text, MARKED_IDENTITY, identity);
}

static int write_mark(int staging, int reserved)
{
    g_autofree char *id = g_uuid_string_random();
    g_autofree char *text = mark_format(id);
    int fd = or_errno(openat(staging, id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    int result = fd < 0 ? fd : file_write(fd, text, strlen(text), 0);
    if (result == 0)
        result = or_errno(fsync(fd));
    if (result == 0)
        result = node_move(staging, id, reserved, MARK_FILE);
    if (result < 0)
        unlinkat(staging, id, 0);
    node_close(&fd);
    return result == -EEXIST ? 0 : result;
}

/* The root may be new too, and its parents: hence a sync of everything. */
static int make_mark(struct holds *holds, const struct root *root)
{
    int staging = root_open_private(holds, root, ROOT_STAGING);
    int reserved = staging < 0 ? staging : make_reserved(holds, root);
    int result = reserved < 0 ? reserved : write_mark(staging, reserved);
    if (result == 0)
        result = or_errno(syncfs(reserved));
    node_close(&reserved);
    node_close(&staging);
    return result;
}

/* Device numbers change from boot to boot. On an overlay, so does a birth time at the first write.
 */
static char *inode_identity(const struct root *root)
{
    struct statx_timestamp born = {0};
    if ((root->state.stx_mask & STATX_BTIME) && root->disk.f_type != OVERLAYFS_SUPER_MAGIC)
        born = root->state.stx_btime;
    return g_strdup_printf(INODE_IDENTITY "%lx:%llu:%lld.%09u", (unsigned long)root->disk.f_type,
                           root->state.stx_ino, born.tv_sec, born.tv_nsec);
}

static bool explain(GError **error, const char *location, int result)
{
    if (!error)
        return false;
    g_autofree char *shown = text_escape(location);
    switch (result) {
    case -ENOENT:
        return error_set(error, "%s is missing: check the path, and that its disk is mounted",
                         shown);
    case -ENOTDIR:
        return error_set(error, "%s is not a directory", shown);
    case -ENOMEDIUM:
        return error_set(error,
                         "%s is not the directory that was added: mount its disk, or take it as "
                         "new with `spate store reset`",
                         shown);
    case -EPROTONOSUPPORT:
        return error_set(error, "%s was set up by a newer version of Spate: upgrade this one",
                         shown);
    case -EBADMSG:
        return error_set(error,
                         "%s/" KEY_RESERVED "/" MARK_FILE " is damaged: restore it, or delete it "
                         "and run `spate store reset`",
                         shown);
    default:
        return error_set(error, "cannot use %s: %s", shown, store_strerror(result));
    }
}

static int verify(const struct dir_store *store, const struct root *root)
{
    g_autofree char *found = NULL;
    int result = 0;
    if (g_str_has_prefix(store->identity, INODE_IDENTITY))
        found = inode_identity(root);
    else if (g_str_has_prefix(store->identity, MARKED_IDENTITY))
        result = read_mark(store->holds, root, &found);
    else
        return -EPROTONOSUPPORT;
    if (result < 0 && result != -ENOENT && result != -ENOTDIR && result != -ELOOP)
        return result;
    return g_strcmp0(found, store->identity) == 0 ? 0 : -ENOMEDIUM;
}

static bool look_at_mark(const struct dir_store *store, int root, struct statx *mark)
{
    return store->store.is_remote && store->accepting && root >= 0 &&
           node_look(root, KEY_RESERVED "/" MARK_FILE, mark) == 0;
}

static int open_and_verify(struct dir_store *store, struct root *root, GError **error)
{
    struct statx mark;
    int result = open_location(store->location, root);
    if (result == 0)
        store->store.is_remote = remote_is_type(root->disk.f_type);
    bool marked = result == 0 && look_at_mark(store, root->fd, &mark);
    if (result == 0)
        result = verify(store, root);
    if (result == 0 && marked)
        remote_remember_root(store->remote, &mark, root);
    if (result == 0)
        return 0;
    node_close(&root->fd);
    explain(error, store->location, result);
    return result == -EMFILE || result == -ENFILE || result == -ENOMEM ? result : -ENOMEDIUM;
}

int root_open(struct dir_store *store, struct root *root, GError **error)
{
    /* Reading the mark takes many round trips, and a look shows that it is the one read before. */
    struct statx mark;
    root->fd = store->store.is_remote && store->accepting ? open_path(store->location) : -1;
    if (look_at_mark(store, root->fd, &mark) && remote_recall_root(store->remote, &mark, root))
        return 0;
    node_close(&root->fd);
    return open_and_verify(store, root, error);
}

bool dir_check(struct store *store, uint64_t *free_bytes, GError **error)
{
    struct root root;
    if (open_and_verify(dir_store_of(store), &root, error) < 0)
        return false;
    *free_bytes = root.disk.f_bavail * root.disk.f_frsize;
    close(root.fd);
    return true;
}

static int identify_replica(const struct root *root, char **identity)
{
    struct holds *holds = holds_new();
    int result = read_mark(holds, root, identity);
    if (result == -ENOENT) {
        result = make_mark(holds, root);
        if (result == 0)
            result = read_mark(holds, root, identity);
    }
    holds_free(holds);
    return result == -ENOTDIR || result == -ELOOP ? -EBADMSG : result;
}

static int identify_source(const struct root *root, char **identity)
{
    int fd = node_open_to_read(root->fd, ".", O_DIRECTORY, true);
    if (fd < 0)
        return fd;
    close(fd);
    *identity = inode_identity(root);
    return 0;
}

bool dir_identify(const char *location, bool accepting, char **canonical, char **identity,
                  GError **error)
{
    if (accepting && g_mkdir_with_parents(location, 0755) < 0)
        return explain(error, location, -errno);
    char resolved[PATH_MAX];
    if (!realpath(location, resolved))
        return explain(error, location, -errno);
    struct root root;
    int result = open_location(resolved, &root);
    if (result == 0)
        result = accepting ? identify_replica(&root, identity) : identify_source(&root, identity);
    node_close(&root.fd);
    if (result < 0)
        return explain(error, location, result);
    *canonical = g_strdup(resolved);
    return true;
}
