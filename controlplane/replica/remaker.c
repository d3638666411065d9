#include "controlplane/replica/remaker.h"

#include "controlplane/overwrite/patch.h"

enum {
    BATCHES_MAX = 12
};

struct remaker {
    struct job job;
    struct slave *slave;
    struct steward *steward;
    void (*made)(void *context);
    void *context;
    GList in_line;
    bool is_in_line;
    bool is_cancelled;
    bool has_failed;
    struct chunk *chunk; /* of the patch in hand, or NULL */
    struct remade *ready;

    /* The worker's while it is `making` one: */
    struct remade *making;
    struct patch patch;
    struct store_reading base;
    char key[];
};

static bool read_base(void *context, uint64_t offset, uint8_t *data, size_t length)
{
    struct remaker *remaker = context;
    struct store *store = remaker->steward->store;
    struct store_piece piece = {.offset = offset, .length = length};

    piece.data = data;
    return store->calls->read(store, &remaker->base, &piece, 1) == 1;
}

static enum remake_result make_piece(struct remaker *remaker, struct patch_step *step)
{
    struct patch *patch = &remaker->patch;
    const uint8_t *literals;

    if (!patch_next(patch, remaker->base.fingerprint.size, step, &literals))
        return REMAKE_NONSENSE;
    if (!recipe_follow(&step->recipe, literals, read_base, remaker, step->piece.data))
        return REMAKE_UNREADABLE;

    struct proof proof =
        proof_of(&patch->key, (struct bytes){step->piece.data, step->piece.length});

    return memcmp(&proof, &step->recipe.proof, sizeof(proof)) == 0 ? REMAKE_DONE : REMAKE_UNLIKE;
}

static void make_batch(struct job *job)
{
    struct remaker *remaker = CONTAINER_OF(job, struct remaker, job);
    struct chunk_pool *pool = dataplane_send_pool(remaker->steward->host.dataplane);
    struct remade *batch = remaker->making;
    struct patch_step step;

    while (remaker->patch.steps > 0 && batch->count < BATCH_PIECES) {
        batch->buffers[batch->count] = chunk_take(pool, CHUNK_PAYLOAD);
        step.piece.data = batch->buffers[batch->count]->data;
        batch->result = make_piece(remaker, &step);
        if (batch->result != REMAKE_DONE)
            return;
        piece_sum(&step.piece, &batch->sum);
        batch->kept += step.piece.length - step.recipe.literal;
        batch->pieces[batch->count++] = step.piece;
    }
}

static void was_made(struct job *job);

static void serve_line(struct slave *slave)
{
    while (slave->exchange.stream && slave->remakers.head && slave->batches < BATCHES_MAX) {
        struct remaker *remaker = g_queue_pop_head_link(&slave->remakers)->data;

        remaker->is_in_line = false;
        remaker->making = g_new0(struct remade, 1);
        slave_ref(slave)->batches++;
        workers_submit(slave->dock->workers, &remaker->job, make_batch, was_made);
    }
}

static void go_on(struct remaker *remaker)
{
    if (!remaker->chunk || remaker->is_in_line || remaker->making || remaker->ready)
        return;
    remaker->is_in_line = true;
    g_queue_push_tail_link(&remaker->slave->remakers, &remaker->in_line);
    serve_line(remaker->slave);
}

void remade_free(struct slave *slave, struct remade *batch)
{
    for (size_t i = 0; i < BATCH_PIECES; i++)
        chunk_unref(batch->buffers[i]);
    g_free(batch);
    slave->batches--;
    serve_line(slave);
    slave_unref(slave);
}

static void drop_patch(struct remaker *remaker)
{
    if (remaker->chunk)
        exchange_consumed(&remaker->slave->exchange, g_steal_pointer(&remaker->chunk));
}

static void remaker_free(struct remaker *remaker)
{
    drop_patch(remaker);
    if (remaker->ready)
        remade_free(remaker->slave, remaker->ready);
    g_free(remaker);
}

static void was_made(struct job *job)
{
    struct remaker *remaker = CONTAINER_OF(job, struct remaker, job);

    remaker->ready = g_steal_pointer(&remaker->making);
    remaker->has_failed = remaker->ready->result != REMAKE_DONE;
    if (remaker->has_failed || remaker->patch.steps == 0)
        drop_patch(remaker);
    if (remaker->is_cancelled)
        remaker_free(remaker);
    else
        remaker->made(remaker->context);
}

struct remaker *remaker_new(const struct arrival *arrival, void (*made)(void *context),
                            void *context)
{
    size_t key_size = strlen(arrival->offer.key) + 1;
    struct remaker *remaker = g_malloc0(sizeof(*remaker) + key_size);

    memcpy(remaker->key, arrival->offer.key, key_size);
    remaker->slave = arrival->slave;
    remaker->steward = arrival->slave->inflow->steward;
    remaker->made = made;
    remaker->context = context;
    remaker->in_line.data = remaker;
    remaker->base.key = remaker->key;
    remaker->base.fingerprint = arrival->change.op.expected.fingerprint;
    return remaker;
}

void remaker_cancel(struct remaker *remaker)
{
    remaker->is_cancelled = true;
    if (remaker->is_in_line)
        g_queue_unlink(&remaker->slave->remakers, &remaker->in_line);
    if (!remaker->making)
        remaker_free(remaker);
}

bool remaker_wants_patch(const struct remaker *remaker)
{
    return !remaker->chunk && !remaker->has_failed;
}

void remaker_add(struct remaker *remaker, struct chunk *chunk)
{
    struct message message;
    bool opens = message_open(chunk, &message) && patch_open(&message, &remaker->patch);

    g_assert(opens);
    remaker->chunk = chunk;
    go_on(remaker);
}

bool remaker_is_idle(const struct remaker *remaker)
{
    return remaker_wants_patch(remaker) && !remaker->ready;
}

struct remade *remaker_take(struct remaker *remaker)
{
    struct remade *batch = g_steal_pointer(&remaker->ready);

    go_on(remaker);
    return batch;
}
