#include "controlplane/replica/doubts.h"

#include "controlplane/steward/membership.h"

/*
 * Nothing tells when a request that was never answered has landed. So its key is doubted again
 * after 1, 4, 16 and so on up to 1,024 seconds: a signature is good for 15 minutes.
 */
#define PAUSE_SHORTEST SECONDS(1)
#define PAUSE_LONGEST SECONDS(1024)

enum {
    PAUSE_FACTOR = 4,
    REPEATED_MAX = 65536, /* keys; any more are doubted once */
};

/* Keys of one family that are doubted together. */
struct doubt {
    struct doubts *doubts;
    uint64_t family;
    bool repeats;
    GPtrArray *keys;
    int64_t pause; /* 0 while it gathers keys */
    struct timer timer;
};

struct doubts {
    struct steward *steward;
    GQueue all; /* the latest is first */
    size_t keys;
};

static void tell(const struct doubt *doubt)
{
    const struct membership *membership = doubt->doubts->steward->host.membership;
    GPtrArray *keys = g_ptr_array_new_full(doubt->keys->len, g_free);

    for (guint i = 0; i < doubt->keys->len; i++)
        g_ptr_array_add(keys, g_strdup(doubt->keys->pdata[i]));
    membership->doubt(membership->context, doubt->family, keys);
}

static void drop(struct doubt *doubt)
{
    timer_stop(&doubt->timer);
    doubt->doubts->keys -= doubt->keys->len;
    g_queue_remove(&doubt->doubts->all, doubt);
    g_ptr_array_unref(doubt->keys);
    g_free(doubt);
}

static void tell_and_rest(void *context)
{
    struct doubt *doubt = context;

    tell(doubt);
    doubt->pause = MAX(doubt->pause * PAUSE_FACTOR, PAUSE_SHORTEST);
    if (doubt->repeats && doubt->pause <= PAUSE_LONGEST && doubt->doubts->keys <= REPEATED_MAX)
        timer_start(&doubt->timer, doubt->pause);
    else
        drop(doubt);
}

static struct doubt *gathering(struct doubts *doubts, uint64_t family, bool repeats)
{
    struct doubt *doubt;

    for (const GList *link = doubts->all.head; link; link = link->next) {
        doubt = link->data;
        if (doubt->pause > 0)
            break;
        if (doubt->family == family && doubt->repeats == repeats)
            return doubt;
    }
    doubt = g_new(struct doubt, 1);
    *doubt =
        (struct doubt){doubts, family, repeats, .keys = g_ptr_array_new_with_free_func(g_free)};
    timer_init(&doubt->timer, doubts->steward->loop, tell_and_rest, doubt);
    timer_start(&doubt->timer, 0);
    g_queue_push_head(&doubts->all, doubt);
    return doubt;
}

static void add(struct doubts *doubts, const struct change *change, bool repeats)
{
    const struct origin *origin = &change->pedigree.version.origin;

    if (!origin_is_leased(origin))
        return;
    g_ptr_array_add(gathering(doubts, origin->random, repeats)->keys, g_strdup(change->op.key));
    doubts->keys++;
}

void doubts_consider(struct doubts *doubts, const struct change *change)
{
    const struct store_op *op = &change->op;

    if (!doubts)
        return;

    bool is_overdue = op->is_recalled || !lease_term_runs(doubts->steward->host.membership->term);

    if (op->may_land_late || (is_overdue && op->error != -STORE_ELEASE))
        add(doubts, change, op->may_land_late);
}

void doubts_recover(struct doubts *doubts, const struct change *change)
{
    if (doubts)
        add(doubts, change, change->op.error != 0);
}

struct doubts *doubts_new(struct steward *steward)
{
    struct doubts *doubts = steward->host.membership ? g_new0(struct doubts, 1) : NULL;

    if (doubts)
        doubts->steward = steward;
    return doubts;
}

void doubts_free(struct doubts *doubts)
{
    while (doubts && doubts->all.length > 0)
        drop(g_queue_peek_head(&doubts->all));
    g_free(doubts);
}
