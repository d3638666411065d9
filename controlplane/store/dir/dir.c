#include "controlplane/store/dir/dir.h"

#include "controlplane/store/dir/calls.h"
#include "controlplane/store/dir/extents.h"
#include "controlplane/store/dir/hold.h"
#include "controlplane/store/dir/journal.h"
#include "controlplane/store/dir/partials.h"
#include "controlplane/store/dir/remote.h"
#include "controlplane/store/dir/runs.h"
#include "controlplane/store/dir/sync_watch.h"

#include <unistd.h>

enum {
    KEEP_EVERY_DEFAULT = 60 * 60,
    BASE_BYTES_MIN = 1 << 20,
    /* A crash costs this, what is in flight, and what is written during a sync. */
    CHECKPOINT_BYTES = 24 << 20,
};

static void dir_close(struct store *store)
{
    struct dir_store *dir = dir_store_of(store);
    g_mutex_clear(&dir->clearing);
    g_async_queue_unref(dir->idle_rings);
    run_cache_free(dir->run_cache);
    sync_watch_free(dir->sync_watch);
    remote_free(dir->remote);
    partials_free(dir->partials);
    journal_free(dir->journal);
    holds_free(dir->holds);
    g_free(dir->identity);
    g_free(dir->location);
    g_free(dir);
}

static const struct store_calls calls = {
    .close = dir_close,
    .check = dir_check,
    .list = dir_list,
    .abandon_list = dir_abandon_list,
    .stat = dir_stat,
    .describe = dir_describe,
    .read = dir_read,
    .stage = dir_stage,
    .resume = dir_resume,
    .write = dir_write,
    .checkpoint = dir_checkpoint,
    .finish = dir_finish,
    .prepare = dir_prepare,
    .commit = dir_commit,
    .flush = dir_flush,
    .release = dir_release,
    .drop_partials = dir_drop_partials,
    .recover = dir_recover,
    .restore_directory = dir_restore_directory,
    .expire = dir_expire,
    .restore = dir_restore,
};

struct store *dir_open(const struct store_options *options)
{
    struct dir_store *dir = g_new0(struct dir_store, 1);
    dir->store.calls = &calls;
    dir->store.checkpoint_bytes = CHECKPOINT_BYTES;
    dir->store.base_bytes_min = BASE_BYTES_MIN;
    dir->location = g_strdup(options->location);
    dir->identity = g_strdup(options->identity ? options->identity : "");
    dir->accepting = options->accepting;
    dir->privileged = options->privileged;
    dir->user = geteuid();
    dir->holds = options->accepting ? holds_new() : NULL;
    dir->keep_seconds = options->keep_seconds;
    dir->keep_every_seconds =
        options->keep_every_seconds ? options->keep_every_seconds : KEEP_EVERY_DEFAULT;
    dir->journal = journal_new(dir->identity);
    dir->partials = partials_new();
    dir->remote = remote_new();
    dir->sync_watch = sync_watch_new();
    dir->run_cache = run_cache_new();
    dir->idle_rings = g_async_queue_new_full(extents_free_ring);
    g_mutex_init(&dir->clearing);
    dir->serial = (uint64_t)g_random_int() << 32;
    return &dir->store;
}
