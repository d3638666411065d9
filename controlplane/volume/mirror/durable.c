#include "controlplane/volume/mirror/copy.h"

#include <errno.h>

enum {
    SETTLE_WHEN_IDLE_US = 1000 * 1000,
    SETTLE_WHEN_BUSY_US = 30 * 1000 * 1000,
    CLEAR_WHEN_IDLE_US = 5 * 1000 * 1000,
};

static void submit(struct mirror *mirror, struct durable_operation *slot,
                   struct disk_operation operation)
{
    *slot = (struct durable_operation){operation, mirror, true};
    copy_begin_operation(mirror, &slot->operation);
}

/* NULL if the copy has failed: a sync that works after one that failed proves nothing. */
static struct mirror *complete(struct disk_operation *operation, int error)
{
    struct durable_operation *slot = (struct durable_operation *)operation;

    slot->is_out = false;
    return copy_end_operation(slot->mirror, operation, error) ? slot->mirror : NULL;
}

uint64_t durable_change_state(struct mirror *mirror)
{
    return ++mirror->durable.changes;
}

bool durable_is_stored(const struct mirror *mirror, uint64_t change)
{
    return mirror->durable.changes_stored >= change;
}

static void state_saved(struct disk_operation *operation, int error)
{
    struct mirror *mirror = complete(operation, error);

    if (!mirror)
        return;
    mirror->stored = mirror->durable.storing;
    mirror->durable.changes_stored = mirror->durable.changes_storing;
    mirror->durable.settlings_stored = mirror->durable.settlings_storing;
}

static void save_state(struct mirror *mirror)
{
    struct durable *durable = &mirror->durable;
    struct encoder out = encoder_over(durable->encoded, sizeof(durable->encoded));

    lag_record(mirror);
    durable->storing = mirror->state;
    durable->changes_storing = durable->changes;
    durable->settlings_storing = durable->settled;
    copy_state_encode(&out, &mirror->state, mirror->geometry);
    regions_encode(&out, &mirror->regions);
    submit(mirror, &durable->save,
           (struct disk_operation){.action = DISK_SAVE_STATE,
                                   .data = durable->encoded,
                                   .length = encoded_length(&out),
                                   .done = state_saved});
}

void durable_note_change(struct mirror *mirror)
{
    if (!mirror->durable.is_dirty)
        mirror->durable.settled_at = mirror->now;
    mirror->durable.is_dirty = true;
    mirror->durable.changed_at = mirror->now;
}

void durable_flush(struct mirror *mirror, uint64_t sequence)
{
    mirror->durable.flush_wanted = MAX(mirror->durable.flush_wanted, sequence);
}

uint64_t durable_settle(struct mirror *mirror)
{
    return mirror->durable.settlings_wanted = mirror->durable.settlings_begun + 1;
}

bool durable_has_settled(const struct mirror *mirror, uint64_t settling)
{
    return mirror->durable.settlings_stored >= settling;
}

static void count_towards_settling(struct mirror *mirror)
{
    struct durable *durable = &mirror->durable;
    struct copy_state *state = &mirror->state;

    if (--durable->syncs_to_settle > 0)
        return;
    if (durable->settling.is_whole) {
        state->watermark = durable->settling.applied;
        state->is_consistent = true;
        state->unknown_from = DISK_NONE;
    } else {
        state->unknown_from = MAX(state->unknown_from, durable->settling.compared_to);
    }
    durable->settled++;
    durable_change_state(mirror);
}

static void records_synced(struct disk_operation *operation, int error)
{
    struct mirror *mirror = complete(operation, error);

    if (mirror)
        count_towards_settling(mirror);
}

static void image_flushed(struct disk_operation *operation, int error)
{
    struct mirror *mirror = complete(operation, error);

    if (mirror)
        mirror->durable.flushed = mirror->durable.flushing;
}

static void image_settled(struct disk_operation *operation, int error)
{
    struct mirror *mirror = complete(operation, error);

    if (!mirror)
        return;
    mirror->durable.flushed = mirror->durable.flushing;
    count_towards_settling(mirror);
}

/* One at a time, since the kernel tells only one of two syncs about an error. */
static void sync_image(struct mirror *mirror, void (*done)(struct disk_operation *, int))
{
    mirror->durable.flushing = mirror->durable.now.applied;
    submit(mirror, &mirror->durable.image_sync,
           (struct disk_operation){.action = DISK_SYNC_IMAGE, .done = done});
}

static void begin_settling(struct mirror *mirror)
{
    struct durable *durable = &mirror->durable;

    durable->settlings_begun++;
    durable->settling = durable->now;
    durable->syncs_to_settle = 2;
    durable->is_dirty = false;
    mirror->regions.marks_since_settling = 0;
    sync_image(mirror, image_settled);
    submit(mirror, &durable->records_sync,
           (struct disk_operation){.action = DISK_SYNC_RECORDS, .done = records_synced});
}

bool durable_come_to_rest(struct mirror *mirror)
{
    struct durable *durable = &mirror->durable;

    if (mirror->io.first || mirror->operations_out > 0 ||
        durable->settled < durable->settlings_wanted)
        return false;
    if (durable->is_dirty) {
        durable_settle(mirror);
        return false;
    }
    regions_clear(mirror);
    return durable_is_stored(mirror, durable->changes);
}

static void grown(struct disk_operation *operation, int error)
{
    struct durable_operation *slot = (struct durable_operation *)operation;

    /* A copy that cannot grow is as good as it was. */
    slot->mirror->durable.growth_error = error;
    complete(operation, 0);
}

int durable_grow(struct mirror *mirror, uint64_t size)
{
    struct durable *durable = &mirror->durable;
    int error = durable->growth_error;

    if (durable->growth.is_out)
        return -EINPROGRESS;
    durable->growth_error = 0;
    if (error && durable->growth.operation.length == size)
        return error;
    if (mirror->disk->size >= size)
        return 0;
    submit(mirror, &durable->growth,
           (struct disk_operation){.action = DISK_GROW, .length = size, .done = grown});
    return -EINPROGRESS;
}

void durable_end_turn(struct mirror *mirror)
{
    struct durable *durable = &mirror->durable;

    if (!durable->save.is_out && durable->changes_stored < durable->changes)
        save_state(mirror);
    if (durable->image_sync.is_out)
        return;
    if (durable->syncs_to_settle == 0 && durable->settlings_begun < durable->settlings_wanted)
        begin_settling(mirror);
    else if (durable->flushed < durable->flush_wanted)
        sync_image(mirror, image_flushed);
}

void durable_tick(struct mirror *mirror)
{
    const struct durable *durable = &mirror->durable;
    int64_t idle = mirror->now - durable->changed_at;

    if (durable->is_dirty &&
        (idle >= SETTLE_WHEN_IDLE_US || mirror->now - durable->settled_at >= SETTLE_WHEN_BUSY_US))
        durable_settle(mirror);
    if (idle >= CLEAR_WHEN_IDLE_US)
        regions_clear(mirror);
}
