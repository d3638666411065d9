#include "controlplane/catalog/log_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

struct log_files {
    GMutex lock; /* the kernel reports a failed write-back only once, so syncs take turns */
    DIR *directory;
    uint64_t newest; /* the number of the newest log whose name is durable, or 0 */
    int newest_fd;
    int error;
};

struct log_files *log_files_open(const char *catalog_path)
{
    DIR *directory = opendir(catalog_path);

    if (!directory)
        return NULL;

    struct log_files *files = g_new0(struct log_files, 1);

    g_mutex_init(&files->lock);
    files->directory = directory;
    files->newest_fd = -1;
    return files;
}

void log_files_close(struct log_files *files)
{
    if (files->newest_fd >= 0)
        close(files->newest_fd);
    closedir(files->directory);
    g_mutex_clear(&files->lock);
    g_free(files);
}

/* 0 if it is no log's name. */
static uint64_t log_number(const char *name)
{
    char *suffix;
    uint64_t number = g_ascii_strtoull(name, &suffix, 10);

    return strcmp(suffix, ".log") == 0 ? number : 0;
}

static int sync_log(struct log_files *files, const char *name, uint64_t number)
{
    if (number == files->newest)
        return fdatasync(files->newest_fd) == 0 ? 0 : -errno;

    int fd = openat(dirfd(files->directory), name, O_WRONLY | O_CLOEXEC);

    /* A log is removed only when all of it is durable in a table. */
    if (fd < 0)
        return errno == ENOENT ? 0 : -errno;

    int result = fdatasync(fd) == 0 ? 0 : -errno;

    if (result == 0 && number > files->newest) {
        int older = files->newest_fd;

        result = fsync(dirfd(files->directory)) == 0 ? 0 : -errno;
        files->newest = number;
        files->newest_fd = fd;
        fd = older;
    }
    if (fd >= 0)
        close(fd);
    return result;
}

static int sync_logs(struct log_files *files)
{
    int result = 0;

    rewinddir(files->directory);
    while (result == 0) {
        errno = 0;

        const struct dirent *entry = readdir(files->directory);

        if (!entry)
            return -errno;

        uint64_t number = log_number(entry->d_name);

        if (number != 0)
            result = sync_log(files, entry->d_name, number);
    }
    return result;
}

int log_files_sync(struct log_files *files)
{
    g_mutex_lock(&files->lock);
    if (files->error == 0)
        files->error = sync_logs(files);

    int result = files->error;

    g_mutex_unlock(&files->lock);
    return result;
}
