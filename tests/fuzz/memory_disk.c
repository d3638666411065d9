#include "tests/fuzz/memory_disk.h"

#include <errno.h>

static struct memory_disk *own(struct disk *disk)
{
    return (struct memory_disk *)disk;
}

static struct block_record *record_at(struct disk *disk, uint64_t block)
{
    g_assert(block < G_N_ELEMENTS(own(disk)->records));
    return &own(disk)->records[block];
}

static void submit(struct disk *disk, struct disk_operation *operation)
{
    g_queue_push_tail(&own(disk)->waiting, operation);
}

static bool get_record(struct disk *disk, uint64_t block, struct block_record *record)
{
    *record = *record_at(disk, block);
    return true;
}

static void put_record(struct disk *disk, uint64_t block, const struct block_record *record)
{
    *record_at(disk, block) = *record;
}

static uint64_t next_above(struct disk *disk, uint64_t block, uint64_t sequence)
{
    for (; block < disk->size / MEMORY_DISK_BLOCK; block++)
        if (record_at(disk, block)->sequence > sequence)
            return block;
    return DISK_NONE;
}

static uint64_t highest_sequence(struct disk *disk)
{
    uint64_t highest = 0;

    for (uint64_t block = 0; block < disk->size / MEMORY_DISK_BLOCK; block++)
        highest = MAX(highest, record_at(disk, block)->sequence);
    return highest;
}

static uint64_t next_data(struct disk *disk, uint64_t offset)
{
    return offset < disk->size / 2 ? offset : DISK_NONE;
}

static const struct disk_calls CALLS = {submit,     get_record,       put_record,
                                        next_above, highest_sequence, next_data};

void memory_disk_init(struct memory_disk *disk, uint64_t size)
{
    *disk = (struct memory_disk){
        {&CALLS, {16, MEMORY_DISK_BLOCK, 256, 3}, size, .can_grow = true},
        .saved = g_byte_array_new(),
    };
}

void memory_disk_clear(struct memory_disk *disk)
{
    g_byte_array_unref(disk->saved);
    g_queue_clear(&disk->waiting);
}

static uint8_t *range_of(struct memory_disk *disk, const struct disk_operation *operation)
{
    g_assert(operation->offset <= disk->disk.size &&
             operation->length <= disk->disk.size - operation->offset);
    return disk->image + operation->offset;
}

static int perform(struct memory_disk *disk, const struct disk_operation *operation)
{
    switch (operation->action) {
    case DISK_READ:
        memcpy(operation->data, range_of(disk, operation), operation->length);
        break;
    case DISK_WRITE:
        memcpy(range_of(disk, operation), operation->data, operation->length);
        break;
    case DISK_ZERO:
        memset(range_of(disk, operation), 0, operation->length);
        break;
    case DISK_GROW:
        if (operation->length > MEMORY_DISK_MAX)
            return -ENOSPC;
        disk->disk.size = MAX(disk->disk.size, operation->length);
        break;
    case DISK_SAVE_STATE:
        g_byte_array_append(g_byte_array_set_size(disk->saved, 0), operation->data,
                            operation->length);
        break;
    default:
        break;
    }
    return 0;
}

bool memory_disk_work(struct memory_disk *disk)
{
    bool has_work = disk->waiting.length > 0;

    for (struct disk_operation *operation; (operation = g_queue_pop_head(&disk->waiting));)
        operation->done(operation, perform(disk, operation));
    return has_work;
}
