#include "controlplane/volume/disk/transfers.h"

#include "controlplane/volume/disk/io.h"
#include "controlplane/volume/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

enum {
    JOINED_MAX = 16,
    JOINED_BYTES_MAX = 1024 * 1024,
    DIRECT_LEAST = 128 * 1024,
    ZEROS = 256 * 1024,
    PUNCH = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
    CLEAR = FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE,
};

struct transfers {
    struct ring *ring;
    const struct medium *medium;
    int direct_fd;
    bool may_go_direct;
    bool is_local;
    bool cannot_punch;
    bool cannot_clear;
    uint64_t zero_unit; /* what fallocate() must be aligned to */

    struct errand errand;
    bool is_posted;
    bool has_yielded;
    GQueue gathered;
    GQueue held; /* until a direct write nearby has ended */
    /* What changes the medium and is in the ring. */
    GQueue direct;
    GQueue cached;
};

/* One operation, or several writes that follow each other. */
struct transfer {
    struct ring_completion completion;
    struct transfers *owner;
    GList link;
    GQueue *flight; /* the owner's `direct` or `cached`, if it is in one */
    enum disk_action action;
    uint64_t start;
    uint64_t at; /* all before is done */
    uint64_t end;
    int error;
    int zero_mode;      /* of the fallocate() that is out, or 0 */
    uint64_t zero_step; /* and its length */
    unsigned count;
    struct disk_operation *operations[JOINED_MAX];
    struct iovec vectors[JOINED_MAX];
};

static uint8_t zeros[ZEROS];

static void step_done(struct ring_completion *completion, int result);

static struct transfer *transfer_new(struct transfers *owner, struct disk_operation *operation)
{
    struct transfer *transfer = g_new(struct transfer, 1);

    memset(transfer, 0, offsetof(struct transfer, operations));
    transfer->completion.done = step_done;
    transfer->owner = owner;
    transfer->link.data = transfer;
    transfer->action = operation->action;
    transfer->start = transfer->at = operation->offset;
    transfer->end = operation->offset + operation->length;
    transfer->operations[transfer->count++] = operation;
    return transfer;
}

/* The owner may be gone afterwards. */
static void finish(struct transfer *transfer)
{
    for (unsigned i = 0; i < transfer->count; i++)
        transfer->operations[i]->done(transfer->operations[i], transfer->error);
    g_free(transfer);
}

static bool is_over(const struct transfer *transfer)
{
    return transfer->error != 0 || transfer->at == transfer->end;
}

/* Points the vectors at what is left, and returns their number. */
static unsigned aim(struct transfer *transfer)
{
    unsigned count = 0;

    for (unsigned i = 0; i < transfer->count; i++) {
        const struct disk_operation *operation = transfer->operations[i];
        uint64_t done = MAX(transfer->at, operation->offset) - operation->offset;

        if (done < operation->length)
            transfer->vectors[count++] =
                (struct iovec){(char *)operation->data + done, operation->length - done};
    }
    return count;
}

static int choose_zero_mode(const struct transfer *transfer)
{
    if (!transfer->operations[0]->keep_allocated && !transfer->owner->cannot_punch)
        return PUNCH;
    return transfer->owner->cannot_clear ? 0 : CLEAR;
}

/* Ends that fallocate() would refuse are written. */
static void prepare_zeroing(struct transfer *transfer, struct io_uring_sqe *entry)
{
    int fd = transfer->owner->medium->fd;
    uint64_t unit = transfer->owner->zero_unit;
    uint64_t left = transfer->end - transfer->at;
    uint64_t into_unit = transfer->at % unit;

    transfer->zero_mode = into_unit == 0 && left >= unit ? choose_zero_mode(transfer) : 0;
    transfer->zero_step = left - left % unit;
    if (transfer->zero_mode)
        io_uring_prep_fallocate(entry, fd, transfer->zero_mode, (off_t)transfer->at,
                                (off_t)transfer->zero_step);
    else
        io_uring_prep_write(entry, fd, zeros, MIN(left, into_unit ? unit - into_unit : ZEROS),
                            transfer->at);
}

static void start_step(struct transfer *transfer, bool is_direct)
{
    struct transfers *owner = transfer->owner;
    struct io_uring_sqe *entry = ring_prepare(owner->ring, &transfer->completion);
    int fd = is_direct ? owner->direct_fd : owner->medium->fd;

    if (transfer->action == DISK_ZERO)
        prepare_zeroing(transfer, entry);
    else if (transfer->action == DISK_READ)
        io_uring_prep_readv(entry, fd, transfer->vectors, aim(transfer), transfer->at);
    else
        io_uring_prep_writev(entry, fd, transfer->vectors, aim(transfer), transfer->at);
}

static void note_progress(struct transfer *transfer, ssize_t result)
{
    if (result > 0)
        transfer->at += (uint64_t)result;
    else if (result != -EINTR)
        transfer->error = result < 0 ? (int)result : -EIO;
}

static void note_zeroing(struct transfer *transfer, int result)
{
    if (result == -EOPNOTSUPP && transfer->zero_mode == PUNCH)
        transfer->owner->cannot_punch = true;
    else if (result == -EOPNOTSUPP)
        transfer->owner->cannot_clear = true;
    else
        note_progress(transfer, result == 0 ? (ssize_t)transfer->zero_step : result);
}

static void post(struct transfers *transfers)
{
    if (!transfers->is_posted)
        ring_post(transfers->ring, &transfers->errand);
    transfers->is_posted = true;
}

static void gather(struct transfer *transfer)
{
    g_queue_push_tail_link(&transfer->owner->gathered, &transfer->link);
    post(transfer->owner);
}

static void land(struct transfer *transfer)
{
    struct transfers *owner = transfer->owner;

    if (transfer->flight)
        g_queue_unlink(transfer->flight, &transfer->link);
    if (transfer->flight == &owner->direct) {
        while (owner->held.head)
            gather(g_queue_pop_head_link(&owner->held)->data);
    }
    transfer->flight = NULL;
}

static void step_done(struct ring_completion *completion, int result)
{
    struct transfer *transfer = CONTAINER_OF(completion, struct transfer, completion);

    if (transfer->zero_mode)
        note_zeroing(transfer, result);
    else if (result == -EINVAL && transfer->flight == &transfer->owner->direct)
        transfer->owner->may_go_direct = false;
    else
        note_progress(transfer, result);
    land(transfer);
    if (is_over(transfer))
        finish(transfer);
    else
        gather(transfer);
}

/*
 * When a direct write ends, the kernel drops the folios that it made stale, and cannot if one has
 * been dirtied meanwhile. So the two kinds of write never run within one folio's reach.
 */
static bool is_near(const struct transfer *transfer, const GQueue *flight)
{
    for (const GList *link = flight->head; link; link = link->next) {
        const struct transfer *other = link->data;

        if (transfer->start / IO_FOLIO_MAX <= (other->end - 1) / IO_FOLIO_MAX &&
            other->start / IO_FOLIO_MAX <= (transfer->end - 1) / IO_FOLIO_MAX)
            return true;
    }
    return false;
}

static bool is_whole_pages(const struct transfer *transfer)
{
    return transfer->action == DISK_WRITE && (transfer->at | transfer->end) % IO_PAGE == 0;
}

static bool suits_direct(const struct transfer *transfer)
{
    const struct transfers *owner = transfer->owner;

    if (!owner->may_go_direct || !is_whole_pages(transfer) ||
        transfer->end - transfer->at < DIRECT_LEAST)
        return false;
    for (unsigned i = 0; i < transfer->count; i++) {
        if (((uintptr_t)transfer->operations[i]->data | transfer->operations[i]->length) % IO_PAGE)
            return false;
    }
    return !is_near(transfer, &owner->cached) && !is_near(transfer, &owner->held);
}

/* A worker that writes holds the file's lock, and this thread would wait for it. */
static bool suits_copying(const struct transfer *transfer)
{
    return transfer->owner->is_local && is_whole_pages(transfer) && !transfer->owner->cached.head;
}

static void copy_in(struct transfer *transfer)
{
    while (!is_over(transfer)) {
        ssize_t count = pwritev(transfer->owner->medium->fd, transfer->vectors, (int)aim(transfer),
                                (off_t)transfer->at);

        note_progress(transfer, count < 0 ? -errno : count);
    }
}

static void launch(struct transfer *transfer, GQueue *flight)
{
    transfer->flight = flight;
    g_queue_push_tail_link(flight, &transfer->link);
    start_step(transfer, flight == &transfer->owner->direct);
}

static void dispatch(struct transfer *transfer)
{
    struct transfers *owner = transfer->owner;

    if (transfer->action == DISK_READ)
        start_step(transfer, false);
    else if (suits_direct(transfer))
        launch(transfer, &owner->direct);
    else if (is_near(transfer, &owner->direct))
        g_queue_push_tail_link(&owner->held, &transfer->link);
    else if (suits_copying(transfer))
        copy_in(transfer);
    else
        launch(transfer, &owner->cached);
}

static void run_gathered(struct errand *errand)
{
    struct transfers *transfers = CONTAINER_OF(errand, struct transfers, errand);
    GQueue finished = G_QUEUE_INIT;

    /* The end of this turn sends the writes to the replicas, which then work at the same time. */
    transfers->has_yielded = !transfers->has_yielded;
    if (transfers->has_yielded) {
        ring_post(transfers->ring, errand);
        return;
    }
    transfers->is_posted = false;
    while (transfers->gathered.head) {
        struct transfer *transfer = g_queue_pop_head_link(&transfers->gathered)->data;

        if (!is_over(transfer))
            dispatch(transfer);
        if (is_over(transfer))
            g_queue_push_tail_link(&finished, &transfer->link);
    }
    while (finished.head)
        finish(g_queue_pop_head_link(&finished)->data);
}

static bool join(struct transfer *last, struct disk_operation *operation)
{
    if (!last || last->action != DISK_WRITE || last->error != 0 || last->end != operation->offset ||
        last->count == JOINED_MAX || last->end - last->start + operation->length > JOINED_BYTES_MAX)
        return false;
    last->operations[last->count++] = operation;
    last->end += operation->length;
    return true;
}

void transfers_submit(struct transfers *transfers, struct disk_operation *operation)
{
    uint64_t size = transfers->medium->size;

    if (operation->offset > size || operation->length > size - operation->offset)
        transfers_refuse(transfers, operation, -EINVAL);
    else if (operation->action == DISK_READ && operation->length > 0)
        dispatch(transfer_new(transfers, operation));
    else if (operation->action != DISK_WRITE ||
             !join(g_queue_peek_tail(&transfers->gathered), operation))
        gather(transfer_new(transfers, operation));
}

void transfers_refuse(struct transfers *transfers, struct disk_operation *operation, int error)
{
    struct transfer *transfer = transfer_new(transfers, operation);

    transfer->error = error;
    gather(transfer);
}

static uint64_t zero_unit_of(const struct medium *medium)
{
    int logical_block = 0;

    if (!medium->device)
        return 1;
    ioctl(medium->fd, BLKSSZGET, &logical_block);
    return MAX(logical_block, IO_PAGE);
}

struct transfers *transfers_new(struct ring *ring, const struct medium *medium)
{
    struct transfers *transfers = g_new0(struct transfers, 1);

    transfers->ring = ring;
    transfers->medium = medium;
    transfers->direct_fd = medium->device ? -1 : io_reopen(medium->fd);
    transfers->may_go_direct = transfers->direct_fd >= 0 && io_go_direct(transfers->direct_fd);
    transfers->is_local = io_is_local(medium->fd);
    transfers->zero_unit = zero_unit_of(medium);
    transfers->errand.run = run_gathered;
    return transfers;
}

void transfers_free(struct transfers *transfers)
{
    g_assert(!transfers->is_posted && !transfers->direct.head && !transfers->cached.head);
    io_close(&transfers->direct_fd);
    g_free(transfers);
}
