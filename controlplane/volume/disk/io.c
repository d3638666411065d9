#include "controlplane/volume/disk/io.h"

#include "controlplane/base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    /*
     * QEMU locks the first of these bytes while it writes, and the second while it lets nobody
     * else write. Holding only those leaves `qemu-img --force-share` free to read.
     */
    LOCK_WRITING = 101,
    LOCK_NO_WRITERS = 201,
    LOCK_REOPENED = 301,
    /* The locks of a process that was killed last until the kernel has ended its io_uring. */
    LOCK_TRIES = 25,
    LOCK_PAUSE_US = 10 * 1000,
};

int io_read(int fd, void *data, size_t length, uint64_t offset)
{
    ssize_t count = file_read(fd, data, length, offset);

    if (count < 0)
        return (int)count;
    memset((char *)data + count, 0, length - count);
    return 0;
}

void io_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static uint32_t file_system_of(int fd)
{
    struct stat status;
    struct statfs system;

    if (fstat(fd, &status) != 0 || fstatfs(fd, &system) != 0)
        return 0;
    return S_ISBLK(status.st_mode) ? BDEVFS_MAGIC : (uint32_t)system.f_type;
}

bool io_is_local(int fd)
{
    uint32_t type = file_system_of(fd);

    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == TMPFS_MAGIC || type == BDEVFS_MAGIC;
}

bool io_go_direct(int fd)
{
    uint32_t type = file_system_of(fd);

    return (type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC) &&
           fcntl(fd, F_SETFL, O_DIRECT) == 0;
}

bool io_go_cached(int fd)
{
    return (fcntl(fd, F_GETFL) & O_DIRECT) && fcntl(fd, F_SETFL, 0) == 0;
}

static int lock_byte(int fd, off_t byte, short type)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};

    if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
        return 0;
    return errno == EAGAIN || errno == EACCES ? -EBUSY : -errno;
}

static int open_locked(const char *path, int flags, int (*lock)(int fd))
{
    int fd = open(path, O_CLOEXEC | O_NOCTTY | flags, 0600);
    int result = fd < 0 ? -errno : lock(fd);

    if (result == 0)
        return fd;
    io_close(&fd);
    return result;
}

static int lock_reopened(int fd)
{
    return lock_byte(fd, LOCK_REOPENED, F_WRLCK);
}

/* The last lock is only tried, and left for io_reopen(). */
static int lock_first(int fd)
{
    int result = lock_byte(fd, LOCK_WRITING, F_WRLCK);

    if (result == 0)
        result = lock_byte(fd, LOCK_NO_WRITERS, F_WRLCK);
    if (result == 0)
        result = lock_reopened(fd);
    return result == 0 ? lock_byte(fd, LOCK_REOPENED, F_UNLCK) : result;
}

int io_open_alone(const char *path, int flags)
{
    for (int tries = 1;; tries++) {
        int fd = open_locked(path, O_RDWR | flags, lock_first);

        if (fd != -EBUSY || tries == LOCK_TRIES)
            return fd;
        g_usleep(LOCK_PAUSE_US);
    }
}

int io_reopen(int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);

    return open_locked(link, O_WRONLY, lock_reopened);
}
