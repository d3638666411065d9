#include "controlplane/volume/disk/syncer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

static void finish_sync(struct ring_completion *completion, int result);

static void start_sync(struct syncer *syncer)
{
    if (syncer->running.head || !syncer->waiting.head)
        return;
    syncer->running = syncer->waiting;
    g_queue_init(&syncer->waiting);
    syncer->completion.done = finish_sync;
    io_uring_prep_fsync(ring_prepare(syncer->ring, &syncer->completion), syncer->fd,
                        IORING_FSYNC_DATASYNC);
}

/* Nothing in a file that was deleted or replaced outlasts the process. */
static bool is_deleted(int fd)
{
    struct statx status;

    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK, &status) == 0 &&
           S_ISREG(status.stx_mode) && status.stx_nlink == 0;
}

static void finish_sync(struct ring_completion *completion, int result)
{
    struct syncer *syncer = CONTAINER_OF(completion, struct syncer, completion);
    GQueue finished = syncer->running;

    syncer_fail(syncer, result == 0 && is_deleted(syncer->fd) ? -ENOENT : result);
    result = syncer->failure;
    g_queue_init(&syncer->running);
    start_sync(syncer);
    /* The last of these may close the disk. */
    for (struct disk_operation *operation; (operation = g_queue_pop_head(&finished));)
        operation->done(operation, result);
}

void syncer_submit(struct syncer *syncer, struct disk_operation *operation)
{
    g_queue_push_tail(&syncer->waiting, operation);
    start_sync(syncer);
}

void syncer_fail(struct syncer *syncer, int error)
{
    if (syncer->failure == 0)
        syncer->failure = error;
}
