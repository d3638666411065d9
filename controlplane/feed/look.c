#include "controlplane/feed/look.h"

#include "controlplane/feed/mint.h"
#include "controlplane/steward/health.h"

/* So many keys are sorted, and then travel directory by directory, which is cheaper at both ends.
 */
enum {
    SORTED_FROM = 128
};

/* The order of minting: a rename must be known before its old name is missed. */
enum rank {
    RANK_SHAPE,
    RANK_CONTENT,
    RANK_GONE,
    RANKS,
};

struct look {
    struct job job;
    struct steward *steward;
    GPtrArray *keys;
    struct look_plan plan;
    bool cancelled;
    struct sightings sightings;
};

static bool is_to_be_minted(struct steward *steward, const struct look_plan *plan,
                            const struct sighting *sighting)
{
    struct record known = {0};

    health_note_error(steward, sighting->error);
    if (!plan->consider)
        return !sighting->error;
    /* A key that failed may be too long to be one. */
    if (!sighting->error)
        known = catalog_get(steward->catalog, sighting->key);
    /* What cannot be looked at is never taken for gone. */
    return plan->consider(plan->context, sighting, &known) && !sighting->error;
}

static enum rank rank_of(const struct sighting *sighting)
{
    if (sighting->from || sighting->item.type == ITEM_DIRECTORY)
        return RANK_SHAPE;
    return sighting->item.type == ITEM_ABSENT ? RANK_GONE : RANK_CONTENT;
}

static void mint_rank(const struct sightings *sightings, enum rank rank,
                      const struct look_plan *plan, GPtrArray *again)
{
    struct steward *steward = sightings->steward;

    for (guint i = 0; i < sightings->list->len; i++) {
        const struct sighting *sighting = &g_array_index(sightings->list, struct sighting, i);

        if (rank_of(sighting) != rank || !is_to_be_minted(steward, plan, sighting))
            continue;
        if (!mint_sighting(steward, sighting, sightings->head, plan->flags))
            g_ptr_array_add(again, g_strdup(sighting->key));
        else if (sighting->from && sighting->from_item.type != ITEM_ABSENT)
            g_ptr_array_add(again, g_strdup(sighting->from));
    }
}

void look_mint(const struct sightings *sightings, const struct look_plan *plan, GPtrArray *again)
{
    for (enum rank rank = 0; rank < RANKS; rank++)
        mint_rank(sightings, rank, plan, again);
    steward_sync_oplog(sightings->steward);
}

static void stat_keys(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    struct store *store = look->steward->store;
    g_autofree struct store_lookup *lookups = g_new0(struct store_lookup, look->keys->len);

    for (guint i = 0; i < look->keys->len; i++)
        lookups[i].key = look->keys->pdata[i];
    if (look->keys->len >= SORTED_FROM)
        sightings_sort(lookups, look->keys->len);
    store->calls->stat(store, lookups, look->keys->len);
    for (guint i = 0; i < look->keys->len; i++)
        sightings_add(&look->sightings, &lookups[i]);
}

static void looked(struct job *job);

static void submit(struct look *look)
{
    struct steward *steward = look->steward;

    sightings_init(&look->sightings, steward, look->plan.all_names);
    workers_submit(look->plan.flags & RECORD_LIVE ? steward->followers : steward->lookers,
                   &look->job, stat_keys, looked);
}

static void looked(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    GPtrArray *again = g_ptr_array_new_with_free_func(g_free);

    if (!look->cancelled)
        look_mint(&look->sightings, &look->plan, again);
    sightings_clear(&look->sightings);
    g_ptr_array_unref(look->keys);
    look->keys = again;
    if (again->len > 0) {
        submit(look);
        return;
    }
    if (!look->cancelled)
        look->plan.done(look->plan.context);
    g_ptr_array_unref(again);
    g_free(look);
}

struct look *look_start(struct steward *steward, GPtrArray *keys, struct look_plan plan)
{
    struct look *look = g_new0(struct look, 1);

    look->steward = steward;
    look->keys = g_ptr_array_ref(keys);
    look->plan = plan;
    submit(look);
    return look;
}

void look_cancel(struct look *look)
{
    look->cancelled = true;
}
