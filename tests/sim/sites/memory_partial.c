/* What a disk keeps of interrupted puts: one partial for each key, durable once it is recorded. */
#include "dataplane/checksum.h"
#include "tests/sim/sites/memory_store.h"
#include "tests/sim/sites/moments.h"

static struct partial *partial_of(struct store *store, const char *key)
{
    return &disk_of(store)->partials[slot_of(key)];
}

void memory_find_partial(struct store *store, struct store_op *op)
{
    const struct partial *partial = partial_of(store, op->key);

    op->is_resumable = op->attributes.size > CHUNK_PAYLOAD;
    if (partial->data && partial->size == op->attributes.size &&
        edition_compare(&partial->edition, &op->edition) == 0)
        op->progress = partial->reached;
}

bool memory_resume(struct store *store, struct store_op *op)
{
    struct partial *partial = partial_of(store, op->key);
    struct staged_put *put = op->staged;

    moment(MOMENT_STAGING, slot_of(op->key));
    if (roll_percent(30))
        return true;
    if (roll_percent(10)) {
        trace(disk_of(store)->site->name, "finds its partial of /%s damaged", op->key);
        *partial = (struct partial){0};
        op->progress = (struct checkpoint){0};
    } else {
        world.tallies[TALLY_RESUMED]++;
        memcpy(put->written, partial->data, op->progress.offset);
    }
    return false;
}

static void record(struct store *store, const struct store_op *op, const struct checkpoint *reached)
{
    const struct staged_put *put = op->staged;
    struct partial *partial = partial_of(store, op->key);

    if (reached->offset >= op->attributes.size ||
        reached->sum != checksum(0, put->written, reached->offset))
        world_fail("false checkpoint: %s records for /%s what it has not written",
                   disk_of(store)->site->name, op->key);
    *partial = (struct partial){op->edition, op->attributes.size, *reached,
                                world_copy(put->written, reached->offset)};
}

int memory_checkpoint(struct store *store, const struct store_op *op,
                      const struct checkpoint *reached)
{
    moment(MOMENT_STAGING, slot_of(op->key));
    record(store, op, reached);
    moment(MOMENT_CHECKPOINTING, slot_of(op->key));
    return 0;
}

void memory_release_partial(struct store *store, const struct store_op *op)
{
    const struct staged_put *put = op->staged;

    if (!op->keeps_partial || (op->error && put->has_pieces))
        memory_drop_partials(store, op->key, &op->edition, true);
    else if (put->has_pieces && op->progress.offset > 0)
        record(store, op, &op->progress);
}

void memory_drop_partials(struct store *store, const char *key, const struct edition *edition,
                          bool also_equal)
{
    struct partial *partial = partial_of(store, key);
    int order = edition_compare(&partial->edition, edition);

    if (order < 0 || (order == 0 && also_equal))
        *partial = (struct partial){0};
}
