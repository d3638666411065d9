#include "controlplane/base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

ssize_t file_read(int fd, void *data, size_t length, uint64_t offset)
{
    size_t done = 0;

    while (done < length) {
        ssize_t count =
            TEMP_FAILURE_RETRY(pread(fd, (char *)data + done, length - done, offset + done));

        if (count < 0)
            return -errno;
        if (count == 0)
            break;
        done += count;
    }
    return (ssize_t)done;
}

int file_write(int fd, const void *data, size_t length, uint64_t offset)
{
    for (size_t done = 0; done < length;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(pwrite(fd, (const char *)data + done, length - done, offset + done));

        if (count <= 0)
            return count == 0 ? -EIO : -errno;
        done += count;
    }
    return 0;
}

static int open_directory_of(const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);

    return open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int sync_and_close(int fd)
{
    int result = fsync(fd) == 0 ? 0 : -errno;

    close(fd);
    return result;
}

int file_forget_front(int fd, uint64_t length)
{
    if (fsync(fd) != 0)
        return -errno;
    posix_fadvise(fd, 0, (off_t)length, POSIX_FADV_DONTNEED);
    return 0;
}

int file_forget_cache(int fd)
{
    return file_forget_front(fd, 0);
}

int file_sync_name(const char *path)
{
    int fd = open_directory_of(path);

    return fd < 0 ? -errno : sync_and_close(fd);
}

int file_try_to_sync_name(const char *path)
{
    /* One may be allowed to write in a directory, and not to read it. */
    int result = file_sync_name(path);

    return result == -EACCES || result == -EINVAL ? 0 : result;
}
