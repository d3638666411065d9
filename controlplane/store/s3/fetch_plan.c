#include "controlplane/store/s3/fetch_plan.h"

enum {
    /* A GET from a near server, which pauses; and one that runs ahead, which never does. */
    NEAR_FETCH_BYTES = 64 << 20,
    AHEAD_FETCH_BYTES = 4 << 20,
    AHEAD_BYTES_MAX = 128 << 20,
    AHEAD_SHARE_OF_BUDGET = 2,
    DUE_SHARE_OF_LEAD = 3,
    NEAR_US = 10 * 1000,
};

static bool lacks_fetch(struct download *download, uint64_t index)
{
    const struct slot *slot = slot_at(download, index);

    return index < download->low + download->ring_size && !slot->fetch && !slot->is_taken &&
           slot->filled < slot_length(download, index);
}

static bool is_distant(const struct downloads *all)
{
    return all->latency_us == 0 || all->latency_us > NEAR_US;
}

uint64_t lead_bytes(const struct downloads *all)
{
    return is_distant(all) ? MIN(budget_limit() / AHEAD_SHARE_OF_BUDGET, AHEAD_BYTES_MAX) : 0;
}

/* A pass that begins in the middle may be a stray call, so it must earn what is read for it. */
static uint64_t slots_earned(const struct download *download, uint64_t bytes)
{
    uint64_t slots = MAX(bytes / download->slot_size, 1);

    return download->origin == 0 ? slots : MIN(slots, download->taken);
}

/* The end of the row of slots from `first` on that one fetch can fill, up to `end`. */
static uint64_t end_of_row(struct download *download, uint64_t first, uint64_t end)
{
    uint64_t index = first + 1;

    while (index < end && lacks_fetch(download, index) && slot_at(download, index)->filled == 0)
        index++;
    return index;
}

/* All or none. */
static bool fund(struct download *download, uint64_t first, uint64_t end)
{
    size_t count = 0;

    for (uint64_t i = first; i < end; i++)
        count += !slot_at(download, i)->data && !slot_at(download, i)->is_funded;
    if (count > 0 && !budget_try(download->all->account, count * download->slot_size))
        return false;
    for (uint64_t i = first; i < end; i++)
        slot_at(download, i)->is_funded |= !slot_at(download, i)->data;
    return true;
}

/* Where a fetch ends that a caller is waiting for. */
static uint64_t plan_needed(struct download *download, uint64_t first)
{
    uint64_t short_end = first + MAX(AHEAD_FETCH_BYTES / download->slot_size, 1);
    uint64_t long_end = first + slots_earned(download, NEAR_FETCH_BYTES);

    if (!is_distant(download->all) && !download->is_slow)
        return end_of_row(download, first, MAX(long_end, download->high));

    uint64_t end = end_of_row(download, first, MIN(short_end, MAX(long_end, download->high)));

    return fund(download, first, end) ? end : MIN(end, download->high);
}

/*
 * If all of the lead were asked for at once, it would all come at once, and the path would idle
 * until the slowest connection had brought its part.
 */
static bool is_path_full(const struct downloads *all)
{
    return all->bytes_due >= lead_bytes(all) / DUE_SHARE_OF_LEAD;
}

void plan_ahead(struct download *download, uint64_t bytes, GQueue *unsent)
{
    uint64_t row = MAX(AHEAD_FETCH_BYTES / download->slot_size, 1);
    uint64_t limit = download->high + slots_earned(download, bytes);

    for (uint64_t first = download->high; first < limit && slot_length(download, first); first++) {
        if (!lacks_fetch(download, first))
            continue;

        uint64_t end = end_of_row(download, first, first + row);

        if (end > limit || is_path_full(download->all) || !fund(download, first, end))
            return;
        g_queue_push_tail(unsent, fetch_new(download, first, end));
    }
}

/* Others have brought most of the lead meanwhile, and the path is running dry. */
static bool is_straggling(const struct fetch *fetch)
{
    const struct downloads *all = fetch->download->all;
    uint64_t lead = lead_bytes(all);
    uint64_t got_by_others = all->bytes_got - fetch->got_before - (fetch->at - fetch->from);

    return is_distant(all) && fetch->to - fetch->at > AHEAD_FETCH_BYTES / 4 &&
           got_by_others > lead / 2 && all->bytes_due < lead / DUE_SHARE_OF_LEAD / 2;
}

void plan_fetches(struct download *download, GQueue *unsent)
{
    if (download->error)
        return;
    for (uint64_t i = download->low; i < download->high; i++) {
        if (lacks_fetch(download, i))
            g_queue_push_tail(unsent, fetch_new(download, i, plan_needed(download, i)));
    }
    if (is_distant(download->all))
        plan_ahead(download, lead_bytes(download->all), unsent);
    for (GList *place = download->fetches.head; place; place = place->next) {
        struct fetch *fetch = place->data;

        if (slot_index(download, fetch->at) >= download->high)
            continue;
        if (fetch->is_paused)
            s3_wake(download->all->bucket->client, &fetch->request);
        else if (is_straggling(fetch))
            fetch_cut(fetch);
        fetch->is_paused = false;
    }
}
