#include "controlplane/volume/mirror/copy.h"

static void charge(struct io *io, size_t cost)
{
    io->cost += cost;
    io->mirror->io.cost += cost;
}

struct io *io_add_marker(struct mirror *mirror, void (*retire)(struct io *io))
{
    struct io_queue *queue = &mirror->io;
    struct io *io = g_new(struct io, 1);

    *io = (struct io){.mirror = mirror, .retire = retire};
    charge(io, sizeof(*io));
    *(queue->last ? &queue->last->next : &queue->first) = io;
    queue->last = io;
    if (!queue->next_to_pin)
        queue->next_to_pin = io;
    if (!queue->next_to_start)
        queue->next_to_start = io;
    return io;
}

struct io *io_add_read(struct mirror *mirror, uint64_t offset, uint32_t length, size_t spare)
{
    struct io *io = io_add_marker(mirror, NULL);

    io->chunk = chunk_take(mirror->host.pool, length + spare);
    io->operation = (struct disk_operation){
        .action = DISK_READ, .offset = offset, .length = length, .data = io->chunk->data};
    charge(io, chunk_cost(length + spare));
    return io;
}

struct io *io_add_change(struct mirror *mirror, uint64_t offset, uint64_t length, void *data)
{
    struct io *io = io_add_marker(mirror, NULL);

    io->changes = true;
    io->operation = (struct disk_operation){
        .action = data ? DISK_WRITE : DISK_ZERO, .offset = offset, .length = length, .data = data};
    return io;
}

void io_hold(struct io *io, struct chunk *chunk)
{
    io->chunk = chunk_ref(chunk);
    charge(io, chunk_cost(chunk->length));
}

void io_disown(struct mirror *mirror, const void *owner)
{
    for (struct io *io = mirror->io.first; io; io = io->next) {
        if (io->owner != owner)
            continue;
        io->start = NULL;
        io->retire = NULL;
        if (io->slot == 0 && !io->is_done)
            io->operation.length = 0;
    }
}

static void finish(struct io *io)
{
    io->is_done = true;
    if (io->region)
        regions_unpin(io->mirror, io->region);
}

static void completed(struct disk_operation *operation, int error)
{
    struct io *io = (struct io *)operation;
    struct io_queue *queue = &io->mirror->io;
    struct io_range *range = &queue->running[io->slot - 1];

    *range = queue->running[--queue->running_count];
    range->io->slot = io->slot;
    if (copy_end_operation(io->mirror, operation, error))
        finish(io);
}

static bool overlaps_running(const struct io_queue *queue, const struct io *io)
{
    uint64_t start = io->operation.offset;
    uint64_t end = start + io->operation.length;

    for (unsigned i = 0; i < queue->running_count; i++) {
        const struct io_range *range = &queue->running[i];

        if (range->start < end && start < range->end && (range->changes || io->changes))
            return true;
    }
    return false;
}

static bool may_start(const struct mirror *mirror, const struct io *io)
{
    if (io->changes && !regions_is_marked(mirror, io->region))
        return false;
    return mirror->io.running_count < IO_RUNNING_MAX && !overlaps_running(&mirror->io, io);
}

/* Reading a large hole would fill the kernel's cache with zeros. */
static bool read_hole(const struct mirror *mirror, const struct disk_operation *operation)
{
    if (operation->action != DISK_READ || operation->length < mirror->geometry.block ||
        mirror->disk->calls->next_data(mirror->disk, operation->offset) <
            operation->offset + operation->length)
        return false;
    memset(operation->data, 0, operation->length);
    return true;
}

static void start(struct mirror *mirror, struct io *io)
{
    struct io_queue *queue = &mirror->io;
    struct disk_operation *operation = &io->operation;

    if ((io->start && !io->start(io)) || operation->length == 0 || read_hole(mirror, operation)) {
        finish(io);
        mirror->is_stirred = true;
        return;
    }
    queue->running[queue->running_count] = (struct io_range){
        operation->offset, operation->offset + operation->length, io, io->changes};
    io->slot = ++queue->running_count;
    operation->done = completed;
    copy_begin_operation(mirror, operation);
}

/* Far ahead of the steps that run, so that one saving of the state marks many regions. */
static void pin_regions(struct mirror *mirror)
{
    struct io_queue *queue = &mirror->io;

    for (struct io *io; (io = queue->next_to_pin); queue->next_to_pin = io->next) {
        if (!io->changes)
            continue;
        io->region = regions_pin(mirror, io->operation.offset);
        if (!io->region)
            return;
    }
}

void io_start_ready(struct mirror *mirror)
{
    struct io_queue *queue = &mirror->io;

    pin_regions(mirror);
    while (queue->next_to_start != queue->next_to_pin && may_start(mirror, queue->next_to_start)) {
        struct io *io = queue->next_to_start;

        queue->next_to_start = io->next;
        start(mirror, io);
    }
}

static void free_first(struct io_queue *queue)
{
    struct io *io = queue->first;

    queue->first = io->next;
    if (!queue->first)
        queue->last = NULL;
    queue->cost -= io->cost;
    chunk_unref(io->chunk);
    g_free(io->memory);
    g_free(io);
}

void io_retire_done(struct mirror *mirror)
{
    struct io_queue *queue = &mirror->io;

    while (queue->first && queue->first->is_done) {
        if (queue->first->changes)
            durable_note_change(mirror);
        if (queue->first->retire)
            queue->first->retire(queue->first);
        free_first(queue);
    }
}

void io_queue_destroy(struct io_queue *queue)
{
    while (queue->first)
        free_first(queue);
}
