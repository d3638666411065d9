#include "controlplane/volume/disk/io.h"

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
    for (size_t done = 0; done < length;) {
        ssize_t count = pread(fd, (char *)data + done, length - done, (off_t)(offset + done));

        if (count < 0 && errno != EINTR)
            return -errno;
        if (count == 0) {
            memset((char *)data + done, 0, length - done);
            break;
        }
        done += MAX(count, 0);
    }
    return 0;
}

int io_write(int fd, const void *data, size_t length, uint64_t offset)
{
    for (size_t done = 0; done < length;) {
        ssize_t count =
            pwrite(fd, (const char *)data + done, length - done, (off_t)(offset + done));

        if (count < 0 && errno != EINTR)
            return -errno;
        if (count == 0)
            return -EIO;
        done += MAX(count, 0);
    }
    return 0;
}

int io_sync_name(const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = fd < 0 || fsync(fd) != 0 ? -errno : 0;

    io_close(&fd);
    return result;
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
