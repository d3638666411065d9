#include "controlplane/steward/holding.h"

#include "controlplane/engine_ranges.h"
#include "controlplane/task/outflow.h"

struct holding {
    struct steward *steward;
    GArray *tenures;
    GPtrArray *tracked;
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

bool steward_may_send(const struct steward *steward)
{
    return !steward->host.membership || lease_term_runs(steward->host.membership->term);
}

struct holding *holding_new(struct steward *steward)
{
    if (!steward->host.membership || !steward->mints)
        return NULL;

    struct holding *holding = g_new0(struct holding, 1);

    holding->steward = steward;
    holding->tenures = tenures_load(steward->catalog);
    holding->tracked = g_ptr_array_new();
    return holding;
}

void holding_free(struct holding *holding)
{
    g_ptr_array_unref(holding->tracked);
    g_array_unref(holding->tenures);
    g_free(holding);
}
