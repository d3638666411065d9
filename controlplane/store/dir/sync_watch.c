#include "controlplane/store/dir/sync_watch.h"

#include "controlplane/store/dir/node.h"

#include <stdatomic.h>
#include <unistd.h>

struct sync_watch {
    GMutex lock; /* of `members` and `fd` */
    size_t members;
    int fd;

    GMutex syncing; /* so that a failure is counted before another sync can seem to succeed */
    _Atomic uint64_t failures;
    atomic_int latest_failure;
};

struct sync_watch *sync_watch_new(void)
{
    struct sync_watch *watch = g_new0(struct sync_watch, 1);
    g_mutex_init(&watch->lock);
    g_mutex_init(&watch->syncing);
    watch->fd = -1;
    return watch;
}

void sync_watch_free(struct sync_watch *watch)
{
    node_close(&watch->fd);
    g_mutex_clear(&watch->syncing);
    g_mutex_clear(&watch->lock);
    g_free(watch);
}

int sync_watch_join(struct sync_watch *watch, int fd, uint64_t *failures)
{
    g_mutex_lock(&watch->lock);
    if (watch->members == 0)
        watch->fd = node_open_path(fd, "");
    int result = MIN(watch->fd, 0);
    watch->members += result == 0;
    *failures = watch->failures;
    g_mutex_unlock(&watch->lock);
    return result;
}

void sync_watch_leave(struct sync_watch *watch)
{
    g_mutex_lock(&watch->lock);
    if (--watch->members == 0)
        node_close(&watch->fd);
    g_mutex_unlock(&watch->lock);
}

void sync_watch_fail(struct sync_watch *watch, int error)
{
    watch->latest_failure = error;
    watch->failures++;
}

void sync_watch_sync(struct sync_watch *watch)
{
    g_mutex_lock(&watch->syncing);
    if (syncfs(watch->fd) < 0)
        sync_watch_fail(watch, -errno);
    g_mutex_unlock(&watch->syncing);
}

int sync_watch_failure_since(struct sync_watch *watch, uint64_t failures)
{
    return watch->failures == failures ? 0 : watch->latest_failure;
}
