#include "controlplane/store/dir/runs.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

enum {
    SLOTS = 251,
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
