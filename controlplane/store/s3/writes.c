#include "controlplane/store/s3/writes.h"

#include "controlplane/store/s3/upload.h"

enum {
    CHECKPOINT_BYTES = 32 << 20,
    OPENERS_MAX = 16,
    HELPERS_PER_BATCH = 15,
};

struct batch {
    struct bucket *bucket;
    struct store_op *const *ops;
    size_t count;
    op_step_fn *step;
    atomic_size_t next;

    GMutex lock;
    GCond left;
    size_t helpers;
};

static void work_through(struct batch *batch)
{
    for (size_t i = batch->next++; i < batch->count; i = batch->next++) {
        if (!batch->ops[i]->error)
            batch->ops[i]->error = batch->step(batch->bucket, batch->ops[i]);
    }
}

static void help(void *data, void *unused)
{
    struct batch *batch = data;

    (void)unused;
    work_through(batch);
    g_mutex_lock(&batch->lock);
    if (--batch->helpers == 0)
        g_cond_signal(&batch->left);
    g_mutex_unlock(&batch->lock);
}

void writes_for_each(struct bucket *bucket, struct store_op *const *ops, size_t count,
                     op_step_fn *step)
{
    size_t helpers = count > 0 ? MIN(count - 1, HELPERS_PER_BATCH) : 0;
    struct batch batch = {bucket, ops, count, step, .helpers = helpers};

    g_mutex_init(&batch.lock);
    g_cond_init(&batch.left);
    for (size_t i = 0; i < helpers; i++)
        g_thread_pool_push(bucket->writes->helpers, &batch, NULL);
    work_through(&batch);
    g_mutex_lock(&batch.lock);
    while (batch.helpers > 0)
        g_cond_wait(&batch.left, &batch.lock);
    g_mutex_unlock(&batch.lock);
    g_cond_clear(&batch.left);
    g_mutex_clear(&batch.lock);
}

static void open_upload(void *upload, void *unused)
{
    (void)unused;
    upload_open(upload);
}

struct bucket_writes *bucket_writes_new(struct bucket *bucket)
{
    struct bucket_writes *writes = g_new0(struct bucket_writes, 1);

    bucket->store.checkpoint_bytes = CHECKPOINT_BYTES;
    writes->roster = roster_new(bucket);
    writes->openers = g_thread_pool_new(open_upload, NULL, OPENERS_MAX, false, NULL);
    writes->helpers = g_thread_pool_new(help, NULL, -1, false, NULL);
    return writes;
}

void bucket_writes_free(struct bucket_writes *writes)
{
    g_thread_pool_free(writes->helpers, false, true);
    g_thread_pool_free(writes->openers, false, true);
    roster_free(writes->roster);
    g_free(writes);
}
