#include "controlplane/store/dir/runs.h"

#include <errno.h>
#include <glib.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum {
    SLOTS = 251,
    COPY_STEP = 64 << 20,
};

struct run_cache {
    GMutex lock;
    struct {
        struct fingerprint file;
        struct data_run run;
    } slots[SLOTS];
};

int runs_find(int fd, uint64_t offset, uint64_t size, struct data_run *run)
{
    off_t start = lseek(fd, offset, SEEK_DATA);
    if (start < 0) {
        /* EINVAL: the file system knows no holes. */
        *run = (struct data_run){errno == ENXIO ? size : offset, size};
        return errno == ENXIO || errno == EINVAL ? 0 : -errno;
    }
    off_t end = lseek(fd, start, SEEK_HOLE);
    if (end <= start)
        return end < 0 && errno != ENXIO ? -errno : -ESTALE;
    *run = (struct data_run){MIN((uint64_t)start, size), MIN((uint64_t)end, size)};
    return 0;
}

/* Returns how much was copied. */
static int copy_some(int from, int to, off_t offset, size_t length)
{
    off_t out = offset;
    ssize_t count = copy_file_range(from, &offset, to, &out, length, 0);
    if (count < 0 && (errno == EXDEV || errno == EOPNOTSUPP || errno == EINVAL || errno == ENOSYS))
        count = lseek(to, offset, SEEK_SET) < 0 ? -1 : sendfile(to, from, &offset, length);
    if (count <= 0)
        return count == 0 ? -ESTALE : -errno;
    return (int)count;
}

int runs_copy(int from, int to, uint64_t size, const atomic_bool *cancelled)
{
    int result = ftruncate(to, size) < 0 ? -errno : 0;
    for (struct data_run run = {0}; result >= 0 && run.end < size;) {
        result = runs_find(from, run.end, size, &run);
        for (uint64_t at = run.start; result >= 0 && at < run.end; at += result)
            result = cancelled && *cancelled
                         ? -ECANCELED
                         : copy_some(from, to, at, MIN(run.end - at, COPY_STEP));
    }
    return MIN(result, 0);
}

struct run_cache *run_cache_new(void)
{
    struct run_cache *cache = g_new0(struct run_cache, 1);
    g_mutex_init(&cache->lock);
    return cache;
}

void run_cache_free(struct run_cache *cache)
{
    g_mutex_clear(&cache->lock);
    g_free(cache);
}

struct data_run run_cache_get(struct run_cache *cache, const struct fingerprint *file)
{
    struct data_run run = {0};
    g_mutex_lock(&cache->lock);
    if (fingerprint_matches(&cache->slots[file->id % SLOTS].file, file))
        run = cache->slots[file->id % SLOTS].run;
    g_mutex_unlock(&cache->lock);
    return run;
}

void run_cache_put(struct run_cache *cache, const struct fingerprint *file, struct data_run run)
{
    g_mutex_lock(&cache->lock);
    cache->slots[file->id % SLOTS].file = *file;
    cache->slots[file->id % SLOTS].run = run;
    g_mutex_unlock(&cache->lock);
}
