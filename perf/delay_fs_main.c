/*
 * usage: delay_fs_main DIRECTORY MOUNTPOINT MICROSECONDS
 *
 * Shows DIRECTORY at MOUNTPOINT as if it were across a network. It stays in the foreground, and on
 * SIGTERM or SIGINT it unmounts and prints how many operations it delayed. Only the user who
 * started it can enter the mount.
 *
 * Delayed, once each: lookup, getattr, setattr, readlink, mknod, mkdir, symlink, link, unlink,
 * rmdir, rename, open, create, read, write (up to 1 MiB, written through), fallocate, fsync,
 * opendir, readdir, fsyncdir, statfs, and getting, setting, listing and removing xattrs.
 * Not delayed: close, and the kernel's own question for security.capability before a write.
 *
 * As in an NFS client, attributes and names, absent ones too, are cached for a second, and there is
 * no O_TMPFILE. The kernel looks a name up before it creates it, and does not pass syncfs on. Up to
 * 128 operations wait side by side. The kernel still takes in turn the changes to one directory,
 * and all renames between directories.
 */
#define FUSE_USE_VERSION 312

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fuse3/fuse_lowlevel.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    THREADS = 128,
    CACHE_SECONDS = 1,
    BUCKETS = 1 << 16,
    MOST_DESCRIPTORS = 1 << 20,
    MOST_MICROSECONDS = 999999,
    LISTING_BYTES = 32 << 10,
};

/* An inode that the kernel knows. All its names share the node, which makes hard links real. */
struct node {
    struct node *next;
    dev_t device;
    ino_t inode;
    uint64_t lookups;
    int descriptor;
    char path[32]; /* For the calls that refuse an O_PATH descriptor. */
};

static struct bucket {
    pthread_mutex_t lock;
    struct node *first;
} buckets[BUCKETS];

static struct node root;
static struct timespec delay;
static atomic_ulong round_trips;

static void round_trip(void)
{
    struct timespec left = delay;

    round_trips++;
    while (left.tv_nsec && nanosleep(&left, &left))
        continue;
}

static struct node *node_of(fuse_ino_t id)
{
    return id == FUSE_ROOT_ID ? &root : (struct node *)id;
}

static int descriptor_of(fuse_ino_t id)
{
    return node_of(id)->descriptor;
}

static void hold(struct node *node, int descriptor)
{
    node->descriptor = descriptor;
    snprintf(node->path, sizeof node->path, "/proc/self/fd/%d", descriptor);
}

/* Takes the descriptor. */
static struct node *remember(int descriptor, const struct stat *status)
{
    struct bucket *bucket = &buckets[status->st_ino % BUCKETS];

    pthread_mutex_lock(&bucket->lock);
    struct node *node = bucket->first;
    while (node && (node->inode != status->st_ino || node->device != status->st_dev))
        node = node->next;
    if (node) {
        close(descriptor);
    } else {
        if (!(node = malloc(sizeof *node)))
            err(1, "cannot remember an inode");
        *node =
            (struct node){.next = bucket->first, .device = status->st_dev, .inode = status->st_ino};
        hold(node, descriptor);
        bucket->first = node;
    }
    node->lookups++;
    pthread_mutex_unlock(&bucket->lock);
    return node;
}

static void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
    struct node *node = node_of(id);
    struct bucket *bucket = &buckets[node->inode % BUCKETS];

    pthread_mutex_lock(&bucket->lock);
    if (id != FUSE_ROOT_ID && !(node->lookups -= lookups)) {
        struct node **place = &bucket->first;
        while (*place != node)
            place = &(*place)->next;
        *place = node->next;
        close(node->descriptor);
        free(node);
    }
    pthread_mutex_unlock(&bucket->lock);
    fuse_reply_none(request);
}

/* Like the system calls, returns -1 and sets errno. */
static int find(fuse_ino_t parent, const char *name, struct fuse_entry_param *entry)
{
    *entry =
        (struct fuse_entry_param){.attr_timeout = CACHE_SECONDS, .entry_timeout = CACHE_SECONDS};
    int descriptor = openat(descriptor_of(parent), name, O_PATH | O_NOFOLLOW);
    if (descriptor < 0)
        return -1;
    if (fstat(descriptor, &entry->attr)) {
        close(descriptor);
        return -1;
    }
    entry->ino = (fuse_ino_t)remember(descriptor, &entry->attr);
    return 0;
}

static void reply_result(fuse_req_t request, long result)
{
    fuse_reply_err(request, result < 0 ? errno : 0);
}

static void reply_made(fuse_req_t request, int result, fuse_ino_t parent, const char *name)
{
    struct fuse_entry_param entry;

    if (result || find(parent, name, &entry))
        fuse_reply_err(request, errno);
    else
        fuse_reply_entry(request, &entry);
}

static void reply_attributes(fuse_req_t request, int result, fuse_ino_t id)
{
    struct stat status;

    if (result || fstat(descriptor_of(id), &status))
        fuse_reply_err(request, errno);
    else
        fuse_reply_attr(request, &status, CACHE_SECONDS);
}

/* Frees the bytes. A caller with no room asks only for their length. */
static void reply_bytes(fuse_req_t request, char *bytes, ssize_t length, size_t room)
{
    if (length < 0)
        fuse_reply_err(request, errno);
    else if (room)
        fuse_reply_buf(request, bytes, length);
    else
        fuse_reply_xattr(request, length);
    free(bytes);
}

static void on_init(void *context, struct fuse_conn_info *connection)
{
    (void)context;
    connection->want |= connection->capable & FUSE_CAP_PARALLEL_DIROPS;
    connection->want &= ~FUSE_CAP_HANDLE_KILLPRIV;
    connection->max_background = THREADS;
    connection->congestion_threshold = THREADS;
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct fuse_entry_param entry;

    round_trip();
    if (find(parent, name, &entry) && errno != ENOENT)
        fuse_reply_err(request, errno);
    else
        fuse_reply_entry(request, &entry);
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    (void)file;
    round_trip();
    reply_attributes(request, 0, id);
}

static struct timespec chosen_time(struct timespec given, bool is_set, bool is_now)
{
    return is_set && !is_now ? given
                             : (struct timespec){.tv_nsec = is_now ? UTIME_NOW : UTIME_OMIT};
}

static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *given, int set,
                       struct fuse_file_info *file)
{
    const struct node *node = node_of(id);
    const struct timespec times[] = {
        chosen_time(given->st_atim, set & FUSE_SET_ATTR_ATIME, set & FUSE_SET_ATTR_ATIME_NOW),
        chosen_time(given->st_mtim, set & FUSE_SET_ATTR_MTIME, set & FUSE_SET_ATTR_MTIME_NOW)};
    int result = 0;

    round_trip();
    if (set & (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID))
        result = fchownat(node->descriptor, "", set & FUSE_SET_ATTR_UID ? given->st_uid : (uid_t)-1,
                          set & FUSE_SET_ATTR_GID ? given->st_gid : (gid_t)-1, AT_EMPTY_PATH);
    if (!result && set & FUSE_SET_ATTR_MODE)
        result = chmod(node->path, given->st_mode);
    if (!result && set & FUSE_SET_ATTR_SIZE)
        result = file ? ftruncate(file->fh, given->st_size) : truncate(node->path, given->st_size);
    if (!result)
        result = utimensat(AT_FDCWD, node->path, times, 0);
    reply_attributes(request, result, id);
}

static void on_readlink(fuse_req_t request, fuse_ino_t id)
{
    char target[PATH_MAX + 1] = "";

    round_trip();
    if (readlinkat(descriptor_of(id), "", target, PATH_MAX) < 0)
        fuse_reply_err(request, errno);
    else
        fuse_reply_readlink(request, target);
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device)
{
    round_trip();
    reply_made(request, mknodat(descriptor_of(parent), name, mode, device), parent, name);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    round_trip();
    reply_made(request, mkdirat(descriptor_of(parent), name, mode), parent, name);
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    round_trip();
    reply_made(request, symlinkat(target, descriptor_of(parent), name), parent, name);
}

static void on_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
    round_trip();
    int result =
        linkat(AT_FDCWD, node_of(id)->path, descriptor_of(parent), name, AT_SYMLINK_FOLLOW);
    reply_made(request, result, parent, name);
}

static void on_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    round_trip();
    reply_result(request, unlinkat(descriptor_of(parent), name, 0));
}

static void on_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    round_trip();
    reply_result(request, unlinkat(descriptor_of(parent), name, AT_REMOVEDIR));
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *name,
                      fuse_ino_t new_parent, const char *new_name, unsigned flags)
{
    round_trip();
    reply_result(request, renameat2(descriptor_of(parent), name, descriptor_of(new_parent),
                                    new_name, flags));
}

/* The kernel has followed links and chosen offsets already, and our buffers are not aligned. */
static int flags_of(const struct fuse_file_info *file)
{
    return file->flags & ~(O_NOFOLLOW | O_APPEND | O_DIRECT);
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    round_trip();
    int descriptor = open(node_of(id)->path, flags_of(file), 0);
    file->fh = descriptor;
    if (descriptor < 0)
        fuse_reply_err(request, errno);
    else
        fuse_reply_open(request, file);
}

static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
    struct fuse_entry_param entry;

    round_trip();
    int descriptor = openat(descriptor_of(parent), name, flags_of(file) | O_NOFOLLOW, mode);
    file->fh = descriptor;
    if (descriptor >= 0 && !find(parent, name, &entry)) {
        fuse_reply_create(request, &entry, file);
        return;
    }
    fuse_reply_err(request, errno);
    if (descriptor >= 0)
        close(descriptor);
}

static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    (void)id;
    reply_result(request, close(file->fh));
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    char *bytes = malloc(size);

    (void)id;
    round_trip();
    reply_bytes(request, bytes, bytes ? pread(file->fh, bytes, size, offset) : -1, size);
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *bytes, size_t size,
                     off_t offset, struct fuse_file_info *file)
{
    (void)id;
    round_trip();
    ssize_t written = pwrite(file->fh, bytes, size, offset);
    if (written < 0)
        fuse_reply_err(request, errno);
    else
        fuse_reply_write(request, written);
}

static void on_fallocate(fuse_req_t request, fuse_ino_t id, int mode, off_t offset, off_t length,
                         struct fuse_file_info *file)
{
    (void)id;
    round_trip();
    reply_result(request, fallocate(file->fh, mode, offset, length));
}

static void on_fsync(fuse_req_t request, fuse_ino_t id, int only_data, struct fuse_file_info *file)
{
    (void)id;
    round_trip();
    reply_result(request, only_data ? fdatasync(file->fh) : fsync(file->fh));
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t room, off_t offset,
                       struct fuse_file_info *file)
{
    _Alignas(struct dirent64) char listing[LISTING_BYTES];
    char *bytes = malloc(room);
    size_t used = 0;

    (void)id;
    round_trip();
    ssize_t length = !bytes || lseek(file->fh, offset, SEEK_SET) < 0
                         ? -1
                         : getdents64(file->fh, listing, sizeof listing);
    for (ssize_t at = 0; at < length;) {
        const struct dirent64 *entry = (const struct dirent64 *)(listing + at);
        const struct stat status = {.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
        size_t needed = fuse_add_direntry(request, bytes + used, room - used, entry->d_name,
                                          &status, entry->d_off);
        if (needed > room - used)
            break;
        used += needed;
        at += entry->d_reclen;
    }
    reply_bytes(request, bytes, length < 0 ? -1 : (ssize_t)used, room);
}

static void on_statfs(fuse_req_t request, fuse_ino_t id)
{
    struct statvfs status;

    round_trip();
    if (fstatvfs(descriptor_of(id), &status))
        fuse_reply_err(request, errno);
    else
        fuse_reply_statfs(request, &status);
}

static void on_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t room)
{
    char *bytes = malloc(room + 1);

    if (strcmp(name, "security.capability") != 0)
        round_trip();
    reply_bytes(request, bytes, bytes ? getxattr(node_of(id)->path, name, bytes, room) : -1, room);
}

static void on_listxattr(fuse_req_t request, fuse_ino_t id, size_t room)
{
    char *bytes = malloc(room + 1);

    round_trip();
    reply_bytes(request, bytes, bytes ? listxattr(node_of(id)->path, bytes, room) : -1, room);
}

static void on_setxattr(fuse_req_t request, fuse_ino_t id, const char *name, const char *value,
                        size_t size, int flags)
{
    round_trip();
    reply_result(request, setxattr(node_of(id)->path, name, value, size, flags));
}

static void on_removexattr(fuse_req_t request, fuse_ino_t id, const char *name)
{
    round_trip();
    reply_result(request, removexattr(node_of(id)->path, name));
}

static const struct fuse_lowlevel_ops OPERATIONS = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .readlink = on_readlink,
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .symlink = on_symlink,
    .link = on_link,
    .unlink = on_unlink,
    .rmdir = on_rmdir,
    .rename = on_rename,
    .open = on_open,
    .create = on_create,
    .release = on_release,
    .read = on_read,
    .write = on_write,
    .fallocate = on_fallocate,
    .fsync = on_fsync,
    .opendir = on_open,
    .readdir = on_readdir,
    .releasedir = on_release,
    .fsyncdir = on_fsync,
    .statfs = on_statfs,
    .getxattr = on_getxattr,
    .listxattr = on_listxattr,
    .setxattr = on_setxattr,
    .removexattr = on_removexattr,
};

/* Each inode that the kernel caches holds a descriptor. Only root may pass the hard limit. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit = {MOST_DESCRIPTORS, MOST_DESCRIPTORS};

    if (setrlimit(RLIMIT_NOFILE, &limit) && !getrlimit(RLIMIT_NOFILE, &limit)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int serve(char *program, const char *mountpoint)
{
    struct fuse_args arguments = FUSE_ARGS_INIT(1, &program);
    struct fuse_session *session =
        fuse_session_new(&arguments, &OPERATIONS, sizeof OPERATIONS, NULL);
    struct fuse_loop_config *config = fuse_loop_cfg_create();

    if (!session || !config || fuse_set_signal_handlers(session) ||
        fuse_session_mount(session, mountpoint))
        errx(1, "cannot mount %s", mountpoint);
    fuse_loop_cfg_set_max_threads(config, THREADS);
    int result = fuse_session_loop_mt(session, config);
    fuse_session_unmount(session);
    fuse_remove_signal_handlers(session);
    fuse_session_destroy(session);
    fuse_loop_cfg_destroy(config);
    fuse_opt_free_args(&arguments);
    printf("%lu operations delayed\n", (unsigned long)round_trips);
    return result < 0;
}

int main(int count, char **arguments)
{
    char *end = NULL;
    long microseconds = count == 4 ? strtol(arguments[3], &end, 10) : -1;

    if (microseconds < 0 || microseconds > MOST_MICROSECONDS || end == arguments[3] || *end)
        errx(2, "usage: delay_fs_main DIRECTORY MOUNTPOINT MICROSECONDS (under a second)");
    delay.tv_nsec = microseconds * 1000;
    raise_descriptor_limit();
    hold(&root, open(arguments[1], O_PATH | O_DIRECTORY));
    if (root.descriptor < 0)
        err(1, "cannot open %s", arguments[1]);
    for (size_t index = 0; index < BUCKETS; index++)
        pthread_mutex_init(&buckets[index].lock, NULL);
    umask(0);
    prctl(PR_SET_TIMERSLACK, 1);
    return serve(arguments[0], arguments[2]);
}
