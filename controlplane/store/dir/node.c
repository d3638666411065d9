#include "controlplane/store/dir/node.h"

#include "controlplane/base/file_io.h"
#include "controlplane/store/xattrs.h"

#include <linux/limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The kernel allocates as much as it is offered, so the first offer is small. */
enum {
    XATTR_FIRST_TRY = 512,
};

struct proc_path {
    char text[32];
};

static struct proc_path proc_path(int fd)
{
    struct proc_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

int node_look(int directory, const char *name, struct statx *state)
{
    return or_errno(statx(directory, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
                          STATX_BASIC_STATS | STATX_BTIME, state));
}

int node_open_path(int directory, const char *name)
{
    if (name[0] == '\0')
        return or_errno(fcntl(directory, F_DUPFD_CLOEXEC, 0));
    return or_errno(openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

int node_open_to_read(int directory, const char *name, int flags, bool spare_access_time)
{
    flags |= O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = spare_access_time ? or_errno(openat(directory, name, flags | O_NOATIME)) : -EPERM;
    return fd == -EPERM ? or_errno(openat(directory, name, flags)) : fd;
}

void node_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

enum item_type node_type(const struct statx *state)
{
    switch (state->stx_mode & S_IFMT) {
    case S_IFREG:
        return ITEM_FILE;
    case S_IFDIR:
        return ITEM_DIRECTORY;
    case S_IFLNK:
        return ITEM_SYMLINK;
    case S_IFIFO:
        return ITEM_FIFO;
    case S_IFSOCK:
        return ITEM_SOCKET;
    default:
        return ITEM_DEVICE;
    }
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * NANOSECONDS_A_SECOND + time.tv_nsec;
}

uint64_t node_born(const struct statx *state)
{
    return state->stx_mask & STATX_BTIME ? nanoseconds(state->stx_btime) : 0;
}

struct timespec node_modified(const struct statx *state)
{
    return (struct timespec){state->stx_mtime.tv_sec, state->stx_mtime.tv_nsec};
}

struct fingerprint node_fingerprint(const struct statx *state)
{
    return (struct fingerprint){state->stx_ino, state->stx_size, nanoseconds(state->stx_mtime),
                                nanoseconds(state->stx_ctime), 0};
}

struct attributes node_attributes(const struct statx *state)
{
    enum item_type type = node_type(state);
    return (struct attributes){
        .type = type,
        .mode = state->stx_mode & PERMISSION_BITS,
        .owner = state->stx_uid,
        .group = state->stx_gid,
        .modified = node_modified(state),
        .size = type == ITEM_FILE || type == ITEM_SYMLINK ? state->stx_size : 0,
    };
}

bool node_has_time(const struct statx *state, struct timespec modified)
{
    return state->stx_mtime.tv_sec == modified.tv_sec &&
           state->stx_mtime.tv_nsec == modified.tv_nsec;
}

bool node_matches(const struct statx *state, const struct fingerprint *fingerprint)
{
    struct fingerprint found = node_fingerprint(state);
    return fingerprint_matches(fingerprint, &found);
}

/* Part of the staging directory's format. Never 0. */
static uint64_t digest_words(const uint64_t *words, size_t count)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < count; i++) {
        digest += words[i] + 1;
        for (int round = 0; round < 3; round++)
            digest = (digest ^ digest >> 31) * 0x9e3779b97f4a7c15;
    }
    return digest ? digest : 1;
}

static uint64_t device_of(const struct statx *state)
{
    return (uint64_t)state->stx_dev_major << 32 | state->stx_dev_minor;
}

bool node_is_same(const struct statx *left, const struct statx *right)
{
    return left->stx_ino == right->stx_ino && device_of(left) == device_of(right);
}

struct item node_item(const struct statx *state, const struct statx *root)
{
    struct item item = {.type = node_type(state),
                        .fingerprint = node_fingerprint(state),
                        .born_ns = node_born(state)};
    if (item.type == ITEM_DIRECTORY || state->stx_nlink < 2)
        return item;
    /* Inode numbers are used again, and by nested mounts. The root's device may be renumbered. */
    uint64_t words[] = {
        state->stx_ino,
        item.born_ns,
        device_of(state) == device_of(root) ? 0 : device_of(state),
    };
    item.link_group = digest_words(words, G_N_ELEMENTS(words));
    return item;
}

uint64_t node_access_digest(const struct statx *state)
{
    uint64_t words[] = {state->stx_mode, state->stx_uid, state->stx_gid};
    return digest_words(words, G_N_ELEMENTS(words));
}

uint64_t node_digest(const struct statx *state)
{
    uint64_t words[] = {state->stx_ino,  state->stx_size, nanoseconds(state->stx_mtime),
                        state->stx_mode, state->stx_uid,  state->stx_gid};
    return digest_words(words, G_N_ELEMENTS(words));
}

int node_set_mode(struct node node, mode_t mode)
{
    return or_errno(node.path_only ? chmod(proc_path(node.fd).text, mode) : fchmod(node.fd, mode));
}

int node_set_time(struct node node, struct timespec modified)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, modified};
    return or_errno(node.path_only ? utimensat(node.fd, "", times, AT_EMPTY_PATH)
                                   : futimens(node.fd, times));
}

int node_set_xattr(struct node node, const char *name, struct bytes value)
{
    return or_errno(node.path_only
                        ? setxattr(proc_path(node.fd).text, name, value.data, value.length, 0)
                        : fsetxattr(node.fd, name, value.data, value.length, 0));
}

int node_remove_xattr(struct node node, const char *name)
{
    int result = or_errno(node.path_only ? removexattr(proc_path(node.fd).text, name)
                                         : fremovexattr(node.fd, name));
    return result == -ENODATA ? 0 : result;
}

static int list_xattrs(struct node node, char *names, size_t room)
{
    int length = or_errno(node.path_only ? listxattr(proc_path(node.fd).text, names, room)
                                         : flistxattr(node.fd, names, room));
    return length == -EOPNOTSUPP ? 0 : length;
}

static int get_xattr(struct node node, const char *name, void *value, size_t room)
{
    return or_errno(node.path_only ? getxattr(proc_path(node.fd).text, name, value, room)
                                   : fgetxattr(node.fd, name, value, room));
}

bool node_has_xattr(struct node node, const char *name)
{
    return get_xattr(node, name, NULL, 0) >= 0;
}

static int pack_named(struct node node, const char *names, size_t length, GByteArray *packed)
{
    g_autoptr(GArray) xattrs = g_array_new(false, false, sizeof(struct xattr));
    g_autofree uint8_t *values = g_malloc(XATTRS_MAX + XATTRS_VALUE_MAX);
    size_t used = 0;
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        int size = get_xattr(node, name, values + used, XATTR_FIRST_TRY);
        if (size == -ERANGE)
            size = get_xattr(node, name, values + used, XATTRS_VALUE_MAX);
        if (size == -ENODATA)
            continue;
        if (size < 0)
            return size;
        struct xattr xattr = {name, {values + used, size}};
        g_array_append_val(xattrs, xattr);
        used += size;
        if (used > XATTRS_MAX)
            return -E2BIG;
    }
    return xattrs_pack((struct xattr *)xattrs->data, xattrs->len, packed);
}

int node_read_xattrs(struct node node, GByteArray *packed)
{
    char few[XATTR_FIRST_TRY];
    char *many = NULL;
    g_byte_array_set_size(packed, 0);
    int length = list_xattrs(node, few, sizeof(few));
    if (length == -ERANGE) {
        many = g_malloc(XATTR_LIST_MAX);
        length = list_xattrs(node, many, XATTR_LIST_MAX);
    }
    int result = length <= 0 ? length : pack_named(node, many ? many : few, length, packed);
    g_free(many);
    return result;
}

int node_link(int fd, int directory, const char *name)
{
    /* Before Linux 6.10 the direct way needs a capability, and says ENOENT without it. */
    static atomic_bool needs_proc;
    int result = needs_proc ? -ENOENT : or_errno(linkat(fd, "", directory, name, AT_EMPTY_PATH));
    if (result != -ENOENT)
        return result;
    result = or_errno(linkat(AT_FDCWD, proc_path(fd).text, directory, name, AT_SYMLINK_FOLLOW));
    if (result == 0)
        needs_proc = true;
    return result;
}

int node_move(int from_directory, const char *from, int to_directory, const char *to)
{
    int result = or_errno(renameat2(from_directory, from, to_directory, to, RENAME_NOREPLACE));
    if (result != -EINVAL)
        return result;
    if (linkat(from_directory, from, to_directory, to, 0) == 0)
        return or_errno(unlinkat(from_directory, from, 0));
    struct statx state;
    result = node_look(to_directory, to, &state);
    if (result != -ENOENT)
        return result == 0 ? -EEXIST : result;
    return or_errno(renameat(from_directory, from, to_directory, to));
}

int node_remove(int directory, const char *name)
{
    int result = or_errno(unlinkat(directory, name, 0));
    return result == -EISDIR ? or_errno(unlinkat(directory, name, AT_REMOVEDIR)) : result;
}

int node_sync_directory(int directory)
{
    int fd = node_open_to_read(directory, ".", O_DIRECTORY, false);
    int result = fd < 0 ? fd : or_errno(fsync(fd));
    node_close(&fd);
    return result == -EINVAL ? 0 : result;
}

int node_read(int fd, uint8_t *data, size_t length, uint64_t offset)
{
    ssize_t count = file_read(fd, data, length, offset);
    if (count < 0)
        return (int)count;
    return (size_t)count < length ? -ESTALE : 0;
}
