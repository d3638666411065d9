#include "controlplane/store/dir/extents.h"

#include "controlplane/store/dir/node.h"

#include <liburing.h>

enum {
    RING_DEPTH = 64,
};

int extents_read(int fd, const struct file_extent *extents, size_t count)
{
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = node_read(fd, extents[i].data, extents[i].length, extents[i].offset);
    return result;
}

void extents_free_ring(void *ring)
{
    io_uring_queue_exit(ring);
    g_free(ring);
}

static struct io_uring *borrow_ring(struct dir_store *store)
{
    if (store->lacks_rings)
        return NULL;
    struct io_uring *ring = g_async_queue_try_pop(store->idle_rings);
    if (ring)
        return ring;
    ring = g_new(struct io_uring, 1);
    int result = io_uring_queue_init(RING_DEPTH, ring, 0);
    if (result == 0)
        return ring;
    if (result != -EMFILE)
        store->lacks_rings = true;
    g_free(ring);
    return NULL;
}

/* The kernel owns the buffers until this returns. Notes how much of each extent came. */
static void collect(struct io_uring *ring, int submitted, uint32_t *arrived)
{
    while (submitted > 0) {
        struct io_uring_cqe *completion;
        int result = io_uring_wait_cqe(ring, &completion);
        if (result == -EINTR || result == -EAGAIN)
            continue;
        g_assert(result == 0);
        arrived[io_uring_cqe_get_data64(completion)] = MAX(completion->res, 0);
        io_uring_cqe_seen(ring, completion);
        submitted--;
    }
}

/* False if the ring is of no more use. */
static bool read_at_once(struct io_uring *ring, int fd, const struct file_extent *extents,
                         size_t count, uint32_t *arrived)
{
    for (size_t i = 0; i < count; i++) {
        struct io_uring_sqe *request = io_uring_get_sqe(ring);
        io_uring_prep_read(request, fd, extents[i].data, extents[i].length, extents[i].offset);
        io_uring_sqe_set_data64(request, i);
    }
    int submitted = io_uring_submit(ring);
    collect(ring, submitted, arrived);
    return submitted == (int)count;
}

int extents_read_from_disk(struct dir_store *store, int fd, const struct file_extent *extents,
                           size_t count)
{
    /* Not WILLNEED: it fills the cache with small pages, which doubles the cost of a cold read. */
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    struct io_uring *ring = borrow_ring(store);
    int result = 0;
    for (size_t first = 0; first < count && result == 0; first += RING_DEPTH) {
        size_t batch = MIN(count - first, RING_DEPTH);
        uint32_t arrived[RING_DEPTH] = {0};
        if (ring && !read_at_once(ring, fd, extents + first, batch, arrived))
            extents_free_ring(g_steal_pointer(&ring));
        /* Plain reads finish what the ring left, and find the cause of a failure. */
        for (size_t i = 0; i < batch && result == 0; i++) {
            const struct file_extent *extent = &extents[first + i];
            result = node_read(fd, extent->data + arrived[i], extent->length - arrived[i],
                               extent->offset + arrived[i]);
        }
    }
    if (ring)
        g_async_queue_push(store->idle_rings, ring);
    return result;
}
