#include "controlplane/task/share.h"

#include "controlplane/task/target.h"

/* A pause is longer than a scheduler's hiccup, and too short for anyone to notice. */
#define PAUSE_LONGEST MILLISECONDS(100)
#define PATIENCE_MAX MILLISECONDS(300)
#define PATIENCE_LEAST MILLISECONDS(2)
#define SWEEP_PAUSE MILLISECONDS(250)

enum {
    PATIENCE_DIVISOR = 3,   /* the leader pauses for at most a quarter of its time */
    MISSES_TO_STRAGGLE = 2, /* in budgets */
};

struct share {
    struct outflow *outflow;
    GHashTable *by_address;
    GQueue by_age;
    size_t bytes;
    size_t budget;
    bool pausing;
    int64_t patience;
    int64_t patience_updated;
    struct timer timer;
};

static guint hash_address(const void *data)
{
    const struct parcel_address *address = data;

    return (guint)(address->number * 2654435761U + address->offset / CHUNK_PAYLOAD);
}

static gboolean addresses_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct parcel_address)) == 0;
}

static bool will_want(const struct share *share, const struct lane *lane,
                      const struct parcel *parcel)
{
    const struct parcel_entry *first = &parcel->entries[0];
    bool has_offers = parcel->address.offset == PARCEL_OF_OFFERS;

    if (lane->state == LANE_CLOSED || lane->missed > share->budget * MISSES_TO_STRAGGLE ||
        (has_offers && lane_push_at(lane, parcel->address.number) != parcel->push))
        return false;
    if (parcel->address.number >= lane->subtask.next)
        return lane_carries(lane, first->key, &first->record);

    const struct flight *flight = flights_find(&lane->flights, parcel->address.number);

    if (!flight || flight->is_retry)
        return false;
    if (has_offers)
        return flight->stage == FLIGHT_UNOFFERED;
    return flight->stage <= FLIGHT_PULLED && !flight->patcher &&
           flight->unread <= parcel->address.offset;
}

static bool is_wanted(const struct share *share, const struct parcel *parcel,
                      const struct lane *apart_from)
{
    const GPtrArray *lanes = share->outflow->lanes;

    for (guint i = 0; i < lanes->len; i++) {
        if (lanes->pdata[i] != apart_from && will_want(share, lanes->pdata[i], parcel))
            return true;
    }
    return false;
}

static void drop(struct share *share, struct parcel *parcel)
{
    g_hash_table_remove(share->by_address, &parcel->address);
    g_queue_unlink(&share->by_age, &parcel->in_share);
    share->bytes -= parcel->share_cost;
    parcel_unref(parcel);
}

static void drop_unwanted(struct share *share)
{
    GList *next;

    for (GList *link = share->by_age.head; link; link = next) {
        next = link->next;
        if (!is_wanted(share, link->data, NULL))
            drop(share, link->data);
    }
}

static void evict_oldest(struct share *share)
{
    struct parcel *oldest = g_queue_peek_head(&share->by_age);
    const GPtrArray *lanes = share->outflow->lanes;

    for (guint i = 0; i < lanes->len; i++) {
        struct lane *lane = lanes->pdata[i];

        if (will_want(share, lane, oldest))
            lane->missed += oldest->cost;
    }
    drop(share, oldest);
}

static void update_patience(struct share *share)
{
    int64_t now = loop_now();
    int64_t passed = now - share->patience_updated;

    share->patience += share->pausing ? -passed : passed / PATIENCE_DIVISOR;
    share->patience = CLAMP(share->patience, 0, PATIENCE_MAX);
    share->patience_updated = now;
}

static void end_pause(struct share *share)
{
    if (!share->pausing)
        return;
    update_patience(share);
    share->pausing = false;
    outflow_wake(share->outflow);
}

static void expire(void *context)
{
    struct share *share = context;
    bool in_vain = share->pausing && loop_now() - share->patience_updated >= PAUSE_LONGEST;

    end_pause(share);
    if (in_vain)
        share->patience = 0;
    drop_unwanted(share);
    if (share->bytes > 0)
        timer_start(&share->timer, SWEEP_PAUSE);
}

static bool has_room(const struct share *share, const struct parcel *parcel)
{
    return share->bytes + parcel->cost <= share->budget;
}

/* Returns whether the leader is to pause. */
static bool make_room(struct share *share, const struct parcel *parcel)
{
    update_patience(share);
    if (share->patience < PATIENCE_LEAST) {
        while (!has_room(share, parcel))
            evict_oldest(share);
        return false;
    }
    drop_unwanted(share);
    share->pausing = !has_room(share, parcel);
    if (share->pausing)
        timer_start(&share->timer, MIN(share->patience, PAUSE_LONGEST));
    return share->pausing;
}

bool share_offer(struct share *share, struct parcel *parcel, const struct lane *maker)
{
    if (parcel->cost > share->budget || !is_wanted(share, parcel, maker) ||
        g_hash_table_contains(share->by_address, &parcel->address))
        return true;
    if (share->pausing || !has_room(share, parcel)) {
        const struct parcel *oldest = g_queue_peek_head(&share->by_age);

        /* Whoever is waited for does not wait. */
        if (oldest && will_want(share, maker, oldest))
            return true;
        if (share->pausing || make_room(share, parcel))
            return false;
    }
    if (share->bytes == 0)
        timer_start(&share->timer, SWEEP_PAUSE);
    g_hash_table_insert(share->by_address, &parcel->address, parcel_ref(parcel));
    g_queue_push_tail_link(&share->by_age, &parcel->in_share);
    share_grew(share, parcel, parcel->cost);
    return true;
}

void share_grew(struct share *share, struct parcel *parcel, size_t cost)
{
    if (g_hash_table_lookup(share->by_address, &parcel->address) != parcel)
        return;
    parcel->share_cost += cost;
    share->bytes += cost;
}

struct parcel *share_find(const struct share *share, uint64_t number, uint64_t offset)
{
    if (share->bytes == 0)
        return NULL;
    return g_hash_table_lookup(share->by_address, &(struct parcel_address){number, offset});
}

void share_taken(struct share *share, struct parcel *parcel)
{
    if (share_find(share, parcel->address.number, parcel->address.offset) != parcel ||
        is_wanted(share, parcel, NULL))
        return;
    drop(share, parcel);
    if (share->bytes <= share->budget / 4 * 3)
        end_pause(share);
}

void share_set_budget(struct share *share, size_t budget)
{
    share->budget = budget;
}

struct share *share_new(struct outflow *outflow)
{
    struct share *share = g_new0(struct share, 1);

    share->outflow = outflow;
    share->by_address = g_hash_table_new(hash_address, addresses_equal);
    share->patience = PATIENCE_MAX;
    share->patience_updated = loop_now();
    timer_init(&share->timer, outflow->steward->loop, expire, share);
    return share;
}

void share_free(struct share *share)
{
    timer_stop(&share->timer);
    while (share->by_age.head)
        drop(share, share->by_age.head->data);
    g_hash_table_unref(share->by_address);
    g_free(share);
}
