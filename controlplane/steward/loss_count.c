#include "controlplane/steward/loss_count.h"

#include "controlplane/feed/look.h"
#include "controlplane/steward/census.h"
#include "controlplane/steward/holding.h"
#include "controlplane/task/stock.h"
#include "controlplane/task/target.h"

enum {
    SLICE = 4096,
    PROBES_MAX = 256,
};

/* With half of the keys gone, that is three standard errors of so many probes. */
static const double SAMPLE_MARGIN = 1.25;

/* It is of the catalog as it was at the start, so a key that is swept meanwhile counts once. */
struct loss_count {
    struct steward *steward;
    uint64_t keys;
    uint64_t head;

    struct timer timer;
    uint64_t next; /* in the oplog */
    size_t steps;
    uint64_t tombstones;

    struct look *look;
    size_t probes;
    size_t missing;
    bool has_failed;
};

/* A target that is away is left out. When it is back, what it shows is counted anew. */
static bool has_taken_stock(const struct steward *steward)
{
    const GPtrArray *targets = steward->outflow->targets;
    bool any_deletes = false;
    bool any_taken = false;

    for (guint i = 0; i < targets->len; i++) {
        const struct target *target = targets->pdata[i];

        if (!target->task->deletes)
            continue;
        any_deletes = true;
        if (stock_is_taken(target->stock))
            any_taken = true;
        else if (target_is_open(target) && !stock_failure(target->stock))
            return false;
    }
    return any_taken || !any_deletes;
}

static bool count_record(void *context, const char *key, const struct record *record)
{
    struct loss_count *count = context;

    (void)key;
    if (record->number > count->head)
        return false;
    if (count->steps++ == SLICE) {
        count->next = record->number;
        return false;
    }
    count->tombstones += (record->flags & RECORD_HELD) != 0;
    return true;
}

static void count_slice(void *context)
{
    struct loss_count *count = context;
    uint64_t from = count->next;

    count->next = count->steps = 0;
    catalog_visit_oplog(count->steward->catalog, from, count_record, count);
    if (count->next != 0)
        timer_start(&count->timer, 0);
}

/* What cannot be looked at may be gone. */
static bool count_probe(void *context, const struct sighting *sighting, const struct record *known)
{
    struct loss_count *count = context;

    (void)known;
    count->has_failed |= sighting->error == -STORE_EUNREACHABLE;
    count->missing += sighting->error || sighting->item.type == ITEM_ABSENT;
    return false;
}

static void probed(void *count)
{
    ((struct loss_count *)count)->look = NULL;
}

struct loss_count *loss_count_start(struct steward *steward, uint64_t first)
{
    if (steward->health.state != STORE_READY || !holding_is_catalogued(steward->holding) ||
        !has_taken_stock(steward))
        return NULL;

    g_autoptr(GPtrArray) probes = census_pick_keys(steward->census, PROBES_MAX);

    if (!probes)
        return NULL;

    struct loss_count *count = g_new(struct loss_count, 1);
    const struct catalog_totals *totals = &steward->catalog->totals;

    *count = (struct loss_count){steward, totals->keys, totals->head, .next = first,
                                 .probes = probes->len};
    timer_init(&count->timer, steward->loop, count_slice, count);
    if (first != 0)
        count_slice(count);
    count->look = look_start(
        steward, probes,
        (struct look_plan){
            .consider = count_probe, .done = probed, .context = count, .is_forced = true});
    return count;
}

void loss_count_free(struct loss_count *count)
{
    g_clear_pointer(&count->look, look_cancel);
    timer_stop(&count->timer);
    g_free(count);
}

static uint64_t estimate_missing(const struct loss_count *count)
{
    if (count->probes >= count->keys || count->missing == 0)
        return count->missing;

    double share = SAMPLE_MARGIN * (double)count->missing / (double)count->probes;

    return (uint64_t)(MIN(share, 1) * (double)count->keys);
}

bool loss_count_result(const struct loss_count *count, struct shortfall *result)
{
    if (count->look || count->next != 0 || count->has_failed)
        return false;
    *result = (struct shortfall){count->tombstones + estimate_missing(count),
                                 count->tombstones + count->keys};
    return true;
}

bool loss_count_has_failed(const struct loss_count *count)
{
    return count->has_failed;
}
