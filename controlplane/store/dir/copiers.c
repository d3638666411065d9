#include "controlplane/store/dir/copiers.h"

#include "controlplane/store/dir/runs.h"

#include <unistd.h>

/* Each file that waits holds a descriptor, so few do. */
enum {
    THREADS_MAX = 3,
    BATCH_FILES = 12,
    BATCH_BYTES = 4 << 20,
    BATCHES_WAITING_MAX = 2,
};

struct file {
    char *key;
    int content;
    struct attributes attributes;
    GBytes *xattrs;
};

/* Of one directory. An empty batch ends the thread that gets it. */
struct batch {
    int parent;
    size_t count;
    uint64_t bytes;
    struct file files[BATCH_FILES];
};

struct copiers {
    const atomic_bool *cancelled;
    GThread *threads[THREADS_MAX];
    unsigned thread_count;
    GAsyncQueue *waiting;
    struct batch filling; /* the owner's, and its parent is only borrowed */

    GMutex lock;
    struct copied copied;
};

int copiers_dress(struct node node, struct attributes attributes, struct bytes xattrs,
                  unsigned *dropped)
{
    /* The replica holds only what it was allowed to. */
    struct dressing dressing = {
        .node = node, .wanted = attributes, .xattrs = xattrs, .privileged = true};
    int result = node_look(node.fd, "", &dressing.state);
    if (result == 0)
        result = dress(&dressing);
    *dropped |= dressing.dropped;
    return result;
}

static int make_file(const struct copiers *copiers, int parent, const struct file *file,
                     unsigned *dropped)
{
    const char *name = visit_name(file->key);
    struct bytes xattrs;
    xattrs.data = g_bytes_get_data(file->xattrs, &xattrs.length);
    int fd = or_errno(openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (fd < 0)
        return fd;
    int result = runs_copy(file->content, fd, file->attributes.size, copiers->cancelled);
    if (result == 0)
        result = copiers_dress((struct node){fd, false}, file->attributes, xattrs, dropped);
    if (close(fd) < 0 && result == 0)
        result = -errno;
    if (result < 0)
        unlinkat(parent, name, 0);
    return result;
}

static int error_so_far(struct copiers *copiers)
{
    g_mutex_lock(&copiers->lock);
    int error = copiers->copied.error;
    g_mutex_unlock(&copiers->lock);
    return error;
}

static void copy_file(struct copiers *copiers, int parent, struct file file)
{
    struct copied *copied = &copiers->copied;
    unsigned dropped = 0;
    int result = error_so_far(copiers);
    if (result == 0)
        result = make_file(copiers, parent, &file, &dropped);
    g_mutex_lock(&copiers->lock);
    copied->dropped |= dropped;
    if (result == 0) {
        copied->bytes += file.attributes.size;
    } else if (copied->error == 0) {
        copied->error = result;
        copied->failed_key = g_steal_pointer(&file.key);
    }
    g_mutex_unlock(&copiers->lock);
    close(file.content);
    g_bytes_unref(file.xattrs);
    g_free(file.key);
}

static void copy_batch(struct copiers *copiers, const struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        copy_file(copiers, batch->parent, batch->files[i]);
}

static void *run_copier(void *context)
{
    struct copiers *copiers = context;
    for (;;) {
        g_autofree struct batch *batch = g_async_queue_pop(copiers->waiting);
        if (batch->count == 0)
            return NULL;
        copy_batch(copiers, batch);
        close(batch->parent);
    }
}

struct copiers *copiers_new(const atomic_bool *cancelled)
{
    struct copiers *copiers = g_new0(struct copiers, 1);
    copiers->cancelled = cancelled;
    copiers->waiting = g_async_queue_new();
    g_mutex_init(&copiers->lock);
    unsigned spare_processors = g_get_num_processors() - 1;
    for (unsigned i = 0; i < MIN(spare_processors, THREADS_MAX); i++) {
        GThread *thread = g_thread_try_new("restore", run_copier, copiers, NULL);
        if (thread)
            copiers->threads[copiers->thread_count++] = thread;
    }
    return copiers;
}

/* When the threads have enough to do, the owner copies too. */
void copiers_flush(struct copiers *copiers)
{
    struct batch *batch = &copiers->filling;
    bool has_room =
        copiers->thread_count > 0 && g_async_queue_length(copiers->waiting) < BATCHES_WAITING_MAX;
    int own_parent = batch->count > 0 && has_room ? fcntl(batch->parent, F_DUPFD_CLOEXEC, 0) : -1;
    if (own_parent >= 0) {
        batch->parent = own_parent;
        g_async_queue_push(copiers->waiting, g_memdup2(batch, sizeof(*batch)));
    } else {
        copy_batch(copiers, batch);
    }
    batch->count = batch->bytes = 0;
}

static struct file file_of(const char *key, const struct memo *memo, int content)
{
    return (struct file){g_strdup(key), content, memo->attributes,
                         g_bytes_new(memo->xattrs.data, memo->xattrs.length)};
}

int copiers_add(struct copiers *copiers, int parent, const char *key, const struct memo *memo,
                int content)
{
    struct batch *batch = &copiers->filling;
    batch->parent = parent;
    batch->files[batch->count++] = file_of(key, memo, content);
    batch->bytes += memo->attributes.size;
    if (batch->count == BATCH_FILES || batch->bytes >= BATCH_BYTES)
        copiers_flush(copiers);
    return error_so_far(copiers);
}

int copiers_copy_now(struct copiers *copiers, int parent, const char *key, const struct memo *memo,
                     int content)
{
    copy_file(copiers, parent, file_of(key, memo, content));
    return error_so_far(copiers);
}

struct copied copiers_finish(struct copiers *copiers)
{
    copiers_flush(copiers);
    for (unsigned i = 0; i < copiers->thread_count; i++)
        g_async_queue_push(copiers->waiting, g_new0(struct batch, 1));
    for (unsigned i = 0; i < copiers->thread_count; i++)
        g_thread_join(copiers->threads[i]);
    struct copied copied = copiers->copied;
    g_mutex_clear(&copiers->lock);
    g_async_queue_unref(copiers->waiting);
    g_free(copiers);
    return copied;
}
