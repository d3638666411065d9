#include "controlplane/feed/look.h"

#include "controlplane/feed/mint.h"
#include "controlplane/replica/own_writes.h"
#include "controlplane/steward/health.h"
#include "controlplane/steward/holding.h"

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
    struct errand resumption; /* after a landing */
    struct steward *steward;
    GPtrArray *keys;
    struct look_plan plan;
    bool cancelled;
    struct sightings sightings;
};

static bool is_to_be_minted(const struct look_plan *plan, const struct sighting *sighting,
                            const struct record *known)
{
    /* What cannot be looked at is never taken for gone. */
    return (!plan->consider || plan->consider(plan->context, sighting, known)) && !sighting->error;
}

static enum hidden hidden_by_landing(const struct sightings *sightings,
                                     const struct sighting *sighting)
{
    const struct steward *steward = sightings->steward;

    if (sighting->error)
        return HIDDEN_NOT;
    enum hidden key = own_writes_hide(steward, sighting->key, &sighting->item, sightings->landings);
    if (key != HIDDEN_NOT || !sighting->from)
        return key;
    return own_writes_hide(steward, sighting->from, &sighting->from_item, sightings->landings);
}

static struct record record_of(const struct sightings *sightings, const struct sighting *sighting)
{
    /* A key that failed may be too long to be one. */
    if (sighting->error)
        return (struct record){0};
    return catalog_get_again(sightings->steward->catalog, sighting->key, &sighting->known);
}

/* Returns whether it must wait for a landing. */
static bool mint_one(const struct sightings *sightings, const struct sighting *sighting,
                     const struct look_plan *plan, GPtrArray *again)
{
    struct steward *steward = sightings->steward;
    enum hidden hidden = hidden_by_landing(sightings, sighting);

    /* A listing that fails does so at the root, whatever is held. */
    if (!sighting->error && !holding_has(steward->holding, sighting->key))
        return false;
    if (hidden != HIDDEN_NOT) {
        g_ptr_array_add(again, g_strdup(sighting->key));
        return hidden == HIDDEN_STILL;
    }
    health_note_error(steward, sighting->error);
    struct record known = record_of(sightings, sighting);
    if (!is_to_be_minted(plan, sighting, &known))
        return false;
    if (!(plan->is_forced ? mint_anew : mint_sighting)(steward, sighting, &known, sightings->head,
                                                       plan->flags))
        g_ptr_array_add(again, g_strdup(sighting->key));
    else if (sighting->from && sighting->from_item.type != ITEM_ABSENT)
        g_ptr_array_add(again, g_strdup(sighting->from));
    return false;
}

static enum rank rank_of(const struct sighting *sighting)
{
    if (sighting->from || sighting->item.type == ITEM_DIRECTORY)
        return RANK_SHAPE;
    return sighting->item.type == ITEM_ABSENT ? RANK_GONE : RANK_CONTENT;
}

bool look_mint(const struct sightings *sightings, const struct look_plan *plan, GPtrArray *again)
{
    bool must_wait = false;

    /* Until a store is recovered, nothing tells Spate's own writes from a user's. */
    if (sightings->steward->health.needs_recovery)
        return false;
    for (enum rank rank = 0; rank < RANKS; rank++) {
        for (guint i = 0; i < sightings->list->len; i++) {
            const struct sighting *sighting = &g_array_index(sightings->list, struct sighting, i);

            if (rank_of(sighting) == rank)
                must_wait |= mint_one(sightings, sighting, plan, again);
        }
    }
    steward_sync_oplog(sightings->steward);
    return must_wait;
}

/* Most hints in a writable store are of its own landings, which nobody will read. */
static enum lookup_aim aim_of(const struct look *look)
{
    if (look->plan.is_sweep)
        return LOOKUP_LISTED;
    return (look->plan.flags & RECORD_LIVE) && !look->steward->inflow ? LOOKUP_TO_READ
                                                                      : LOOKUP_EXACT;
}

static void stat_keys(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    struct store *store = look->steward->store;
    g_autofree struct store_lookup *lookups = g_new0(struct store_lookup, look->keys->len);

    for (guint i = 0; i < look->keys->len; i++)
        lookups[i] = (struct store_lookup){look->keys->pdata[i], .aim = aim_of(look)};
    if (look->keys->len >= SORTED_FROM && !look->plan.keeps_order)
        sightings_sort(lookups, look->keys->len);
    store->calls->stat(store, lookups, look->keys->len);
    /* A key may have been published and deleted again, and not be in the catalog yet. */
    sightings_add_all(&look->sightings, lookups, look->keys->len, look->steward->inflow != NULL);
}

static void looked(struct job *job);

static void submit(struct look *look)
{
    struct steward *steward = look->steward;

    sightings_init(&look->sightings, steward, look->plan.all_names);
    look->sightings.keeps_all = look->plan.is_forced;
    workers_submit(look->plan.flags & RECORD_LIVE ? steward->followers : steward->lookers,
                   &look->job, stat_keys, looked);
}

static void resume(struct errand *errand)
{
    submit(CONTAINER_OF(errand, struct look, resumption));
}

static void looked(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    GPtrArray *again = g_ptr_array_new_with_free_func(g_free);
    bool must_wait = !look->cancelled && look_mint(&look->sightings, &look->plan, again);
    sightings_clear(&look->sightings);
    g_ptr_array_unref(look->keys);
    look->keys = again;
    if (must_wait) {
        look->resumption.run = resume;
        own_writes_await(look->steward->own_writes, &look->resumption);
        return;
    }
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
