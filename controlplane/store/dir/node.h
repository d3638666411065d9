/* System calls on one file of any type. None follows a symbolic link. */
#pragma once

#include "controlplane/store/item.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>

enum {
    PERMISSION_BITS = 07777,
    NANOSECONDS_A_SECOND = 1000000000,
};

/* An O_PATH descriptor opens nothing, so it is safe for any type; but it works through /proc. */
struct node {
    int fd;
    bool path_only;
};

static inline int or_errno(long result)
{
    return result < 0 ? -errno : (int)result;
}

/* In these two the empty name is `directory` itself, whatever its type. */
int node_look(int directory, const char *name, struct statx *state);
int node_open_path(int directory, const char *name);

/* Opens a file or directory, leaving its access time alone where that is allowed. */
int node_open_to_read(int directory, const char *name, int flags, bool spare_access_time);

/* Closes `*fd` unless it is negative, and makes it so. */
void node_close(int *fd);

enum item_type node_type(const struct statx *state);
uint64_t node_born(const struct statx *state); /* 0: not known */
struct timespec node_modified(const struct statx *state);
struct fingerprint node_fingerprint(const struct statx *state);
struct attributes node_attributes(const struct statx *state);
bool node_has_time(const struct statx *state, struct timespec modified);
bool node_matches(const struct statx *state, const struct fingerprint *fingerprint);
bool node_is_same(const struct statx *left, const struct statx *right);
struct item node_item(const struct statx *state, const struct statx *root);

/* Stands for the inode, size, time, mode and owners: what a rename leaves alone. Never 0. */
uint64_t node_digest(const struct statx *state);
/* The same for the mode and owners alone. */
uint64_t node_access_digest(const struct statx *state);

int node_set_mode(struct node node, mode_t mode);
int node_set_time(struct node node, struct timespec modified);
int node_set_xattr(struct node node, const char *name, struct bytes value);
int node_remove_xattr(struct node node, const char *name);
bool node_has_xattr(struct node node, const char *name);

/* Makes all of its xattrs, packed, the content of `packed`. */
int node_read_xattrs(struct node node, GByteArray *packed);

/* Gives an open file, which may have no name yet, a name. */
int node_link(int fd, int directory, const char *name);

/* Does a link's failure say that this file can have no further name? */
static inline bool node_link_was_refused(int result)
{
    return result == -EMLINK || result == -EPERM || result == -EOPNOTSUPP || result == -ENOSYS;
}

/* -EEXIST rather than replace anything, also where the file system lacks RENAME_NOREPLACE. */
int node_move(int from_directory, const char *from, int to_directory, const char *to);

/* Removes a name, or an empty directory. */
int node_remove(int directory, const char *name);

/* For a directory that may be open with O_PATH. One that has no fsync needs none. */
int node_sync_directory(int directory);

/* Fails with -ESTALE if the file ends too soon. */
int node_read(int fd, uint8_t *data, size_t length, uint64_t offset);

static inline struct bytes bytes_of_array(const GByteArray *array)
{
    return (struct bytes){array->data, array->len};
}
