#include "controlplane/steward/unpacker.h"

#include "controlplane/overwrite/packed.h"

enum {
    /* Enough to keep several workers inflating while another writes. */
    KEPT_CREDIT_MAX = 12 * CHUNK_CAPACITY
};

struct place {
    struct job job;
    struct unpacker *unpacker; /* NULL if that was freed while the job was out */
    struct chunk_pool *pool;
    struct packed packed;
    struct precedents precedents;
    struct chunk *plain;
    bool is_out;
};

struct unpacker {
    struct chunk_pool *pool;
    struct unpacker_owner owner; /* zeros once freed */
    struct workers *workers;

    struct packed gathered; /* the slices so far */
    GQueue line;            /* struct place, not yet handed on */
    GQueue unopened;        /* those of them that wait for memory, or for a precedent */
    GHashTable *inflated;   /* the chunks that are not yet consumed */
    size_t inflated_cost;   /* of those, and of what is being inflated */
    size_t kept_credit;
};

static void place_free(void *data)
{
    struct place *place = data;

    place->unpacker = NULL;
    if (place->is_out)
        return;
    packed_clear(&place->packed);
    chunk_unref(place->plain);
    g_free(place);
}

static void inflate_message(struct job *job)
{
    struct place *place = CONTAINER_OF(job, struct place, job);

    place->plain = packed_open(&place->packed, place->pool, &place->precedents);
    precedents_clear(&place->precedents);
}

static void was_inflated(struct job *job);

static void go_on(struct unpacker *unpacker)
{
    struct place *place;

    while ((place = g_queue_peek_head(&unpacker->unopened))) {
        size_t cost = unpacker->inflated_cost + chunk_cost(place->packed.plain_length);

        if (cost > unpacker->kept_credit + CHUNK_CAPACITY)
            break;
        if (place->packed.reference.depth > 0) {
            if (place != g_queue_peek_head(&unpacker->line))
                break;
            place->precedents = precedents_copy(unpacker->owner.precedents);
        }
        g_queue_pop_head(&unpacker->unopened);
        unpacker->inflated_cost = cost;
        place->is_out = true;
        workers_submit(unpacker->workers, &place->job, inflate_message, was_inflated);
    }

    size_t kept = MIN(unpacker->kept_credit, place ? KEPT_CREDIT_MAX : unpacker->inflated_cost);

    unpacker->owner.return_credit(unpacker->owner.context, unpacker->kept_credit - kept);
    unpacker->kept_credit = kept;
}

static void hand_on_ready(struct unpacker *unpacker)
{
    struct place *place;

    g_rc_box_acquire(unpacker);
    while ((place = g_queue_peek_head(&unpacker->line)) && place->packed.count == 0) {
        struct chunk *plain = g_steal_pointer(&place->plain);

        place_free(g_queue_pop_head(&unpacker->line));
        unpacker->owner.hand_on(unpacker->owner.context, plain);
    }
    if (unpacker->owner.hand_on)
        go_on(unpacker);
    g_rc_box_release(unpacker);
}

static void was_inflated(struct job *job)
{
    struct place *place = CONTAINER_OF(job, struct place, job);
    struct unpacker *unpacker = place->unpacker;

    place->is_out = false;
    if (!unpacker) {
        place_free(place);
        return;
    }
    if (place->plain)
        g_hash_table_add(unpacker->inflated, place->plain);
    unpacker->kept_credit += place->packed.cost;
    packed_clear(&place->packed);
    hand_on_ready(unpacker);
}

static struct place *line_up(struct unpacker *unpacker)
{
    struct place *place = g_new0(struct place, 1);

    place->unpacker = unpacker;
    place->pool = unpacker->pool;
    g_queue_push_tail(&unpacker->line, place);
    return place;
}

void unpacker_add(struct unpacker *unpacker, struct chunk *message)
{
    if (!packed_is_slice(message) && unpacker->gathered.count == 0) {
        line_up(unpacker)->plain = message;
    } else if (!packed_add(&unpacker->gathered, message)) {
        chunk_unref(message);
        line_up(unpacker);
    } else if (unpacker->gathered.is_whole) {
        struct place *place = line_up(unpacker);

        place->packed = unpacker->gathered;
        unpacker->gathered = (struct packed){0};
        g_queue_push_tail(&unpacker->unopened, place);
    }
    hand_on_ready(unpacker);
}

bool unpacker_consumed(struct unpacker *unpacker, const struct chunk *message)
{
    if (!g_hash_table_remove(unpacker->inflated, message))
        return false;
    unpacker->inflated_cost -= chunk_cost(message->length);
    go_on(unpacker);
    return true;
}

struct unpacker *unpacker_new(struct loop *loop, struct chunk_pool *pool,
                              struct unpacker_owner owner)
{
    struct unpacker *unpacker = g_rc_box_new0(struct unpacker);

    *unpacker = (struct unpacker){pool, owner, .workers = workers_new(loop, workers_default()),
                                  .inflated = g_hash_table_new(NULL, NULL)};
    return unpacker;
}

void unpacker_free(struct unpacker *unpacker)
{
    unpacker->owner = (struct unpacker_owner){0};
    packed_clear(&unpacker->gathered);
    g_queue_clear(&unpacker->unopened);
    g_queue_clear_full(&unpacker->line, place_free);
    g_hash_table_unref(unpacker->inflated);
    workers_free(unpacker->workers);
    g_rc_box_release(unpacker);
}
