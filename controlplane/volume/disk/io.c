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

int io_reopen(int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);

    return open(link, O_WRONLY | O_CLOEXEC);
}
