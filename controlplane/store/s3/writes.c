#include "controlplane/store/s3/writes.h"

#include "controlplane/store/s3/convoy.h"

enum {
    CHECKPOINT_BYTES = 32 << 20,
    OPENERS_MAX = 16,
    HELPERS_MAX = 192,
    THREADS_PER_BATCH = 64,
};

/* Counted, since a helper may get to it only when all is done. */
struct batch {
    struct bucket *bucket;
    struct store_op *const *ops;
    size_t count;
    op_step_fn *step;
    atomic_size_t next;

    GMutex lock;
    GCond ended;
    size_t done;
};

static void batch_clear(void *data)
{
    struct batch *batch = data;

    g_cond_clear(&batch->ended);
    g_mutex_clear(&batch->lock);
}

static void work_through(struct batch *batch)
{
    size_t done = 0;

    for (size_t i = batch->next++; i < batch->count; i = batch->next++, done++) {
        if (!batch->ops[i]->error)
            batch->ops[i]->error = batch->step(batch->bucket, batch->ops[i]);
    }
    g_mutex_lock(&batch->lock);
    batch->done += done;
    if (batch->done == batch->count)
        g_cond_signal(&batch->ended);
    g_mutex_unlock(&batch->lock);
}

static void help(void *batch, void *unused)
{
    (void)unused;
    work_through(batch);
    g_atomic_rc_box_release_full(batch, batch_clear);
}

void writes_for_each(struct bucket *bucket, struct store_op *const *ops, size_t count,
                     op_step_fn *step)
{
    struct batch *batch = g_atomic_rc_box_new(struct batch);

    *batch = (struct batch){bucket, ops, count, .step = step};
    g_mutex_init(&batch->lock);
    g_cond_init(&batch->ended);
    for (size_t i = 1; i < MIN(count, THREADS_PER_BATCH); i++)
        g_thread_pool_push(bucket->writes->helpers, g_atomic_rc_box_acquire(batch), NULL);
    work_through(batch);
    g_mutex_lock(&batch->lock);
    while (batch->done < count)
        g_cond_wait(&batch->ended, &batch->lock);
    g_mutex_unlock(&batch->lock);
    g_atomic_rc_box_release_full(batch, batch_clear);
}

static void open_upload(void *convoy, void *unused)
{
    (void)unused;
    convoy_open(convoy);
}

struct bucket_writes *bucket_writes_new(struct bucket *bucket)
{
    struct bucket_writes *writes = g_new0(struct bucket_writes, 1);

    bucket->store.checkpoint_bytes = CHECKPOINT_BYTES;
    writes->roster = roster_new(bucket);
    writes->nesting = nesting_new(bucket);
    writes->openers = g_thread_pool_new(open_upload, NULL, OPENERS_MAX, false, NULL);
    writes->helpers = g_thread_pool_new(help, NULL, HELPERS_MAX, false, NULL);
    return writes;
}

void bucket_writes_free(struct bucket_writes *writes)
{
    g_thread_pool_free(writes->helpers, false, true);
    g_thread_pool_free(writes->openers, false, true);
    nesting_free(writes->nesting);
    roster_free(writes->roster);
    g_free(writes);
}
