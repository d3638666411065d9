#include "controlplane/steward/holding.h"

#include "controlplane/feed/scanner.h"
#include "controlplane/steward/census.h"
#include "controlplane/steward/forgetting.h"
#include "controlplane/steward/membership.h"
#include "controlplane/store/key_sets.h"
#include "controlplane/task/handover.h"

/*
 * A tenure leaves the catalog before its records do, and enters it only when it has none. So
 * whatever lies outside the tenures after a crash is simply to be forgotten.
 */
struct holding {
    struct steward *steward;
    GArray *tenures;
    GArray *awaited; /* tenures whose keys may still have old records */
    GPtrArray *forgettings;
    GPtrArray *tracked;
    char *suspension;
};

bool holding_has(const struct holding *holding, const char *key)
{
    return !holding || tenures_find(holding->tenures, key);
}

struct origin holding_origin(const struct steward *steward, const char *key)
{
    if (!steward->holding)
        return steward->catalog->origin;
    return origin_of_lease(steward->id, tenures_find(steward->holding->tenures, key)->lease.epoch);
}

const GArray *holding_tenures(const struct holding *holding)
{
    return holding->tenures;
}

GArray *holding_keys(const struct holding *holding, unsigned with, unsigned without)
{
    if (holding)
        return tenures_keys(holding->tenures, with, without);
    return without & ~(unsigned)TENURE_DORMANT ? key_ranges_new() : key_ranges_all();
}

void holding_mark(struct holding *holding, const GArray *keys, unsigned marks)
{
    if (!holding)
        return;
    for (guint i = 0; i < keys->len; i++) {
        g_autoptr(GArray) parts =
            tenures_cut(holding->tenures, &g_array_index(keys, struct key_range, i));

        for (guint k = 0; k < parts->len; k++) {
            tenure_at(parts, k)->marks |= marks;
            tenures_put(holding->tenures, tenure_at(parts, k));
        }
    }
    tenures_save(holding->steward->catalog, holding->tenures);
    outflow_wake(holding->steward->outflow);
}

void holding_unmark(struct holding *holding, unsigned marks)
{
    for (guint i = 0; i < holding->tenures->len; i++)
        tenure_at(holding->tenures, i)->marks &= ~marks;
    tenures_save(holding->steward->catalog, holding->tenures);
}

GArray *holding_track(struct holding *holding, const GArray *keys)
{
    g_autoptr(GArray) held = holding_keys(holding, 0, 0);
    GArray *tracked = key_ranges_common(held, keys ? keys : held);

    if (holding)
        g_ptr_array_add(holding->tracked, tracked);
    return tracked;
}

void holding_untrack(struct holding *holding, GArray *tracked)
{
    if (holding)
        g_ptr_array_remove_fast(holding->tracked, tracked);
    g_array_unref(tracked);
}

static bool overlaps(const GArray *set, const struct key_range *range)
{
    g_autoptr(GArray) other = key_set_of(range);

    return key_sets_overlap(set, other);
}

static bool is_being_forgotten(const struct holding *holding, const struct key_range *keys)
{
    for (guint i = 0; i < holding->forgettings->len; i++) {
        if (overlaps(forgetting_left(holding->forgettings->pdata[i]), keys))
            return true;
    }
    return false;
}

/* Follows every change of what is leased or forgotten. */
static void settle(struct holding *holding)
{
    struct steward *steward = holding->steward;

    for (guint i = 0; i < holding->awaited->len;) {
        const struct tenure *tenure = tenure_at(holding->awaited, i);

        if (is_being_forgotten(holding, &tenure->lease.keys)) {
            i++;
            continue;
        }
        tenures_put(holding->tenures, tenure);
        scanner_take(steward->scanner, &tenure->lease.keys);
        g_array_remove_index(holding->awaited, i);
    }
    tenures_save(steward->catalog, holding->tenures);
    outflow_follow_holding(steward->outflow);
}

static void forgotten(void *context, struct forgetting *forgetting)
{
    struct holding *holding = context;

    g_ptr_array_remove_fast(holding->forgettings, forgetting);
    census_refresh(holding->steward->census);
    settle(holding);
}

static void forget(struct holding *holding, const GArray *keys)
{
    g_ptr_array_add(holding->forgettings,
                    forgetting_start(holding->steward, keys, 0, forgotten, holding));
}

/* Of a set that has been cut out of the tenures. */
static void let_go(struct holding *holding, const GArray *keys)
{
    if (keys->len == 0)
        return;
    for (guint i = 0; i < holding->tracked->len; i++)
        key_sets_subtract(holding->tracked->pdata[i], keys);
    tenures_save(holding->steward->catalog, holding->tenures);
    for (guint i = 0; i < keys->len; i++)
        scanner_give_up(holding->steward->scanner, &g_array_index(keys, struct key_range, i));
    forget(holding, keys);
}

static void renew(struct holding *holding, struct tenure tenure, uint64_t epoch)
{
    tenure.lease.epoch = MAX(tenure.lease.epoch, epoch);
    tenure.marks &= ~(unsigned)TENURE_DORMANT;
    tenures_put(holding->tenures, &tenure);
    g_array_unref(tenures_cut(holding->awaited, &tenure.lease.keys));
}

void holding_take(struct holding *holding, const struct lease *lease)
{
    g_autoptr(GArray) parts = tenures_cut(holding->tenures, &lease->keys);
    g_autoptr(GArray) outdated = key_ranges_new();

    tenures_put(holding->awaited, &(struct tenure){.lease = *lease});
    for (guint i = 0; i < parts->len; i++) {
        if (tenure_at(parts, i)->lease.since == lease->since)
            renew(holding, *tenure_at(parts, i), lease->epoch);
        else
            key_ranges_add(outdated, &tenure_at(parts, i)->lease.keys);
    }
    let_go(holding, outdated);
    if (outdated->len > 0)
        handover_start(holding->steward->outflow, outdated, false, NULL, NULL);
    settle(holding);
}

void holding_give_up(struct holding *holding, const struct key_range *keys, bool gently,
                     void (*done)(void *context), void *context)
{
    g_autoptr(GArray) parts = tenures_cut(holding->tenures, keys);
    g_autoptr(GArray) lost = tenures_keys(parts, 0, 0);

    g_array_unref(tenures_cut(holding->awaited, keys));
    let_go(holding, lost);
    /* An earlier hand-over of some of them may still be under way. */
    key_ranges_add(lost, keys);
    handover_start(holding->steward->outflow, lost, gently, done, context);
    settle(holding);
}

void holding_suspend(struct holding *holding, const char *reason)
{
    g_free(holding->suspension);
    holding->suspension = g_strdup(reason);
    outflow_follow_holding(holding->steward->outflow);
}

static bool has_dormant(const struct holding *holding)
{
    for (guint i = 0; i < holding->tenures->len; i++) {
        if (tenure_at(holding->tenures, i)->marks & TENURE_DORMANT)
            return true;
    }
    return false;
}

/* A lane can neither offer a dormant tenure's records, nor pass over them. */
const char *holding_obstacle(const struct holding *holding)
{
    if (!holding || holding->suspension)
        return holding ? holding->suspension : NULL;
    return has_dormant(holding) ? "this member has yet to learn which ranges are still its own"
                                : NULL;
}

bool holding_is_settled(const struct holding *holding)
{
    return !holding || (holding->awaited->len == 0 && !has_dormant(holding));
}

bool holding_is_catalogued(const struct holding *holding)
{
    g_autoptr(GArray) unscanned = tenures_keys(holding->tenures, 0, TENURE_SCANNED);

    return holding_is_settled(holding) && holding->forgettings->len == 0 && unscanned->len == 0;
}

bool holding_is_empty(const struct holding *holding)
{
    return holding && holding->tenures->len == 0 && holding->awaited->len == 0;
}

bool holding_is_listing(const struct holding *holding, const struct key_range *keys)
{
    g_autoptr(GArray) unscanned = tenures_keys(holding->tenures, 0, TENURE_SCANNED);
    g_autoptr(GArray) awaited = tenures_keys(holding->awaited, 0, 0);

    return overlaps(unscanned, keys) || overlaps(awaited, keys);
}

bool steward_may_send(const struct steward *steward)
{
    return !steward->host.membership || lease_term_runs(steward->host.membership->term);
}

static void forget_strays(struct holding *holding)
{
    g_autoptr(GArray) strays = key_ranges_all();

    for (guint i = 0; i < holding->tenures->len; i++)
        key_ranges_remove(strays, &tenure_at(holding->tenures, i)->lease.keys);
    forget(holding, strays);
}

struct holding *holding_new(struct steward *steward)
{
    if (!steward->host.membership || !steward->mints)
        return NULL;

    struct holding *holding = g_new0(struct holding, 1);

    holding->steward = steward;
    holding->tenures = tenures_load(steward->catalog);
    holding->awaited = tenures_new();
    holding->forgettings = g_ptr_array_new();
    holding->tracked = g_ptr_array_new();
    forget_strays(holding);
    return holding;
}

void holding_free(struct holding *holding)
{
    g_free(holding->suspension);
    g_ptr_array_unref(holding->tracked);
    g_ptr_array_unref(holding->forgettings);
    g_array_unref(holding->awaited);
    g_array_unref(holding->tenures);
    g_free(holding);
}
