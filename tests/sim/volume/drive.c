#include "tests/sim/volume/drive.h"

#include <errno.h>

struct stored_record {
    struct block_record record;
    bool is_torn;
    bool is_unindexed;
};

/* An operation takes effect at one moment, and is reported at a later one. */
struct flight {
    struct drive *drive;
    struct disk_operation *operation; /* NULL once it is abandoned */
    uint64_t submitted;
    uint64_t completed;
    bool has_run;
    int error;
};

static const char *const action_names[] = {
    [DISK_READ] = "read",
    [DISK_WRITE] = "write",
    [DISK_ZERO] = "zero",
    [DISK_GROW] = "grow",
    [DISK_SYNC_IMAGE] = "sync image",
    [DISK_SYNC_RECORDS] = "sync records",
    [DISK_SAVE_STATE] = "save state",
};

static struct drive *drive_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct drive, disk);
}

static uint64_t blocks_in(uint64_t size)
{
    return (size + plan.geometry.block - 1) / plan.geometry.block;
}

static void write_cells(struct flight *flight, bool is_whole)
{
    const struct disk_operation *operation = flight->operation;
    struct medium *image = &flight->drive->image;
    size_t first = operation->offset / CELL;
    size_t count = operation->length / CELL;
    const uint8_t *data =
        operation->action == DISK_WRITE ? operation->data : world_allocate(operation->length);

    if (is_whole)
        medium_write(image, first, data, count, &flight->completed);
    for (size_t i = 0; i < count && !is_whole; i++) {
        if (roll_percent(50))
            medium_write(image, first + i, data + i * CELL, 1, &flight->completed);
    }
    flight->drive->changes++;
}

static int grow(struct drive *drive, uint64_t size)
{
    if (size <= drive->disk.size)
        return 0;
    if (!drive->disk.can_grow)
        return -EOPNOTSUPP;
    if (size > plan.size_max)
        return -EFBIG;
    drive->disk.size = size;
    drive->is_altered |= roll_percent(50); /* a disk may take an unsaved size for that */
    return 0;
}

static void take_effect(struct flight *flight, bool is_whole)
{
    struct drive *drive = flight->drive;
    const struct disk_operation *operation = flight->operation;

    flight->has_run = true;
    if (operation->action == DISK_WRITE || operation->action == DISK_ZERO) {
        write_cells(flight, is_whole);
    } else if (!is_whole) {
        return;
    } else if (operation->action == DISK_READ) {
        memcpy(operation->data, drive->image.cached + operation->offset, operation->length);
    } else if (operation->action == DISK_GROW) {
        flight->error = grow(drive, operation->length);
    } else if (operation->action == DISK_SYNC_IMAGE) {
        medium_sync(&drive->image, flight->submitted);
        drive->changes++;
    } else if (operation->action == DISK_SYNC_RECORDS) {
        medium_sync(&drive->records, flight->submitted);
    } else {
        drive->state = world_copy(operation->data, operation->length);
        drive->state_length = operation->length;
        drive->is_altered = false;
    }
}

static void complete(void *context)
{
    struct flight *flight = context;
    struct drive *drive = flight->drive;
    struct disk_operation *operation = flight->operation;

    if (!operation)
        return;
    trace(drive->name, "  disk: %s %u+%u %s", action_names[operation->action],
          (unsigned)operation->offset, (unsigned)operation->length,
          flight->error ? "FAILED" : "done");
    flight->completed = ++drive->clock;
    g_ptr_array_remove(drive->flights, flight);
    if (flight->error == -EIO || flight->error == -ENOSPC) {
        drive->has_failed = true;
        drive->has_lost_writes |= operation->action != DISK_READ && operation->action != DISK_GROW;
    }
    if (operation->action == DISK_SAVE_STATE)
        drive->last_saved = flight->submitted;
    operation->done(operation, flight->error);
    drive->watcher.completed(drive);
}

static void run(void *context)
{
    struct flight *flight = context;
    struct drive *drive = flight->drive;

    if (!flight->operation)
        return;

    bool fails = drive->fails_after > 0 && --drive->fails_after == 0;

    take_effect(flight, !fails || roll_percent(25));
    if (fails) {
        flight->error = roll_percent(50) ? -EIO : -ENOSPC;
        world.tallies[TALLY_DISK_ERROR]++;
    }
    world_schedule(roll_delay(drive->delay), complete, flight);
}

static bool is_allowed(const struct drive *drive, const struct disk_operation *operation)
{
    if (operation->action <= DISK_ZERO)
        return operation->offset + operation->length <= drive->disk.size &&
               operation->offset % CELL == 0 && operation->length % CELL == 0;
    if (operation->action != DISK_SAVE_STATE)
        return true;
    for (guint i = 0; i < drive->flights->len; i++) {
        const struct flight *other = drive->flights->pdata[i];

        if (other->operation->action == DISK_SAVE_STATE)
            return false;
    }
    return operation->length <= DISK_STATE_MAX;
}

static void submit(struct disk *disk, struct disk_operation *operation)
{
    struct drive *drive = drive_of(disk);
    struct flight *flight = world_allocate(sizeof(*flight));

    trace(drive->name, "  disk: %s %u+%u ...", action_names[operation->action],
          (unsigned)operation->offset, (unsigned)operation->length);
    if (!is_allowed(drive, operation)) {
        world_fail("misuse: %s asks its disk to %s out of bounds or out of turn", drive->name,
                   action_names[operation->action]);
        return;
    }
    *flight = (struct flight){drive, operation, .submitted = ++drive->clock};
    g_ptr_array_add(drive->flights, flight);
    world_schedule(roll_delay(drive->delay), run, flight);
    drive->watcher.submitted(drive, operation);
}

static const struct stored_record *stored(const struct drive *drive, uint64_t block)
{
    return (const struct stored_record *)(const void *)drive->records.cached + block;
}

static bool get_record(struct disk *disk, uint64_t block, struct block_record *record)
{
    g_assert(block < blocks_in(disk->size));

    const struct stored_record *found = stored(drive_of(disk), block);

    if (!found->is_torn)
        *record = found->record;
    return !found->is_torn;
}

static void put_record(struct disk *disk, uint64_t block, const struct block_record *record)
{
    struct drive *drive = drive_of(disk);

    g_assert(block < blocks_in(disk->size));
    trace(drive->name, "  record %u: %u after %u, version %x/%u, %u+%u", (unsigned)block,
          (unsigned)record->sequence, (unsigned)record->previous, (unsigned)record->epoch & 0xffff,
          (unsigned)record->number, record->offset, record->length);
    drive->clock++;
    drive->highest_ever = MAX(drive->highest_ever, record->sequence);
    medium_write(&drive->records, block, &(struct stored_record){.record = *record}, 1,
                 world_copy(&drive->clock, sizeof(drive->clock)));
}

static uint64_t next_above(struct disk *disk, uint64_t block, uint64_t sequence)
{
    for (uint64_t end = blocks_in(disk->size); block < end; block++) {
        const struct stored_record *found = stored(drive_of(disk), block);

        if (!found->is_unindexed && (found->is_torn || found->record.sequence > sequence))
            return block;
    }
    return DISK_NONE;
}

static uint64_t highest_sequence(struct disk *disk)
{
    uint64_t highest = 0;

    if (drive_of(disk)->overestimates)
        return drive_of(disk)->highest_ever;
    for (uint64_t block = 0, end = blocks_in(disk->size); block < end; block++) {
        const struct stored_record *found = stored(drive_of(disk), block);

        if (!found->is_unindexed && !found->is_torn)
            highest = MAX(highest, found->record.sequence);
    }
    return highest;
}

static uint64_t next_data(struct disk *disk, uint64_t offset)
{
    for (; offset < disk->size; offset += CELL - offset % CELL) {
        if (!disk->can_grow || drive_cells(drive_of(disk))[offset / CELL] != 0)
            return offset;
    }
    return DISK_NONE;
}

void drive_begin(struct drive *drive, const char *name, const struct copy_plan *copy,
                 struct drive_watcher watcher)
{
    static const struct disk_calls calls = {submit,     get_record,       put_record,
                                            next_above, highest_sequence, next_data};

    *drive = (struct drive){
        .disk = {.calls = &calls,
                 .geometry = plan.geometry,
                 .size = copy->device_size > 0 ? copy->device_size : plan.size,
                 .can_grow = copy->device_size == 0},
        .name = name,
        .delay = copy->disk_delay,
        .watcher = watcher,
        .overestimates = roll_percent(30),
        .flights = g_ptr_array_new(),
    };
    medium_begin(&drive->image, plan.size_max / CELL, CELL);
    medium_begin(&drive->records, blocks_in(plan.size_max), sizeof(struct stored_record));
}

void drive_end(struct drive *drive)
{
    medium_end(&drive->image);
    medium_end(&drive->records);
    g_ptr_array_unref(drive->flights);
}

struct disk *drive_open(struct drive *drive)
{
    drive->disk.state = drive->state;
    drive->disk.state_length = drive->state_length;
    drive->disk.was_altered = drive->is_altered;
    drive->has_failed = false;
    drive->has_lost_writes = false;
    return &drive->disk;
}

void drive_abandon(struct drive *drive)
{
    while (drive->flights->len > 0) {
        struct flight *flight =
            g_ptr_array_steal_index(drive->flights, roll_below(drive->flights->len));

        if (!flight->has_run && roll_percent(50))
            take_effect(flight, roll_percent(50));
        flight->operation = NULL;
        flight->completed = ++drive->clock;
    }
}

static void spoil_records(struct drive *drive, const GArray *blocks)
{
    for (guint i = 0; i < blocks->len; i++) {
        size_t block = g_array_index(blocks, struct medium_change, i).index;
        struct stored_record record = *stored(drive, block);

        record.is_torn |= roll_percent(20);
        record.is_unindexed |= roll_percent(30);
        world.tallies[TALLY_TORN_RECORD] += record.is_torn;
        world.tallies[TALLY_UNINDEXED_RECORD] += record.is_unindexed;
        trace(drive->name, "  record %u is left at %u%s%s", (unsigned)block,
              (unsigned)record.record.sequence, record.is_torn ? ", torn" : "",
              record.is_unindexed ? ", unindexed" : "");
        medium_set(&drive->records, block, &record);
    }
}

void drive_cut_power(struct drive *drive)
{
    static const char *const names[] = {"none", "all", "some"};
    enum survival data = roll_below(SURVIVALS);
    enum survival records = roll_below(SURVIVALS);
    g_autoptr(GArray) unsynced = g_array_copy(drive->records.unsynced);

    trace(drive->name, "of what was not synced, %s data and %s records survive", names[data],
          names[records]);
    if (drive->image.unsynced->len > 0 && unsynced->len > 0) {
        world.tallies[TALLY_DATA_WITHOUT_RECORD] += data == SURVIVE_ALL && records == SURVIVE_NONE;
        world.tallies[TALLY_RECORD_WITHOUT_DATA] += data == SURVIVE_NONE && records == SURVIVE_ALL;
    }
    medium_cut(&drive->image, data);
    medium_cut(&drive->records, records);
    if (roll_percent(40))
        spoil_records(drive, unsynced);
    drive->changes++;
}

void drive_imagine_cut(const struct drive *drive, cell *cells)
{
    memcpy(cells, drive->image.durable, plan.size_max);
    medium_draw_survivors(&drive->image, SURVIVE_SOME, cells);
}

unsigned drive_unsynced_regions(const struct drive *drive)
{
    bool is_counted[plan.size_max / plan.geometry.region + 1];
    unsigned count = 0;

    memset(is_counted, 0, sizeof(is_counted));
    for (guint i = 0; i < drive->image.unsynced->len; i++) {
        size_t region = medium_change(&drive->image, i)->index * CELL / plan.geometry.region;

        count += !is_counted[region];
        is_counted[region] = true;
    }
    return count;
}
