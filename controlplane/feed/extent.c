#include "controlplane/feed/extent.h"

#include "controlplane/catalog/ranges.h"
#include "controlplane/steward/holding.h"
#include "controlplane/store/key_sets.h"
#include "controlplane/store/key_stretch.h"

enum {
    ROWS_PER_TALLY = 65536
};

/* Takes over `stretches`. */
static void add_listings(GQueue *unlisted, GArray *stretches)
{
    for (guint i = 0; i < stretches->len; i++)
        g_queue_push_tail(unlisted, unlisted_of_stretch(key_set_range(stretches, i)));
    g_array_unref(stretches);
}

static void note_known(void *is_known, const char *key, const struct record *record)
{
    (void)key;
    (void)record;
    *(bool *)is_known = true;
}

static bool is_any_known(struct catalog *catalog, const GArray *keys)
{
    g_autoptr(GArray) left = key_ranges_copy(keys);
    bool is_known = false;

    catalog_commit(catalog);
    while (left->len > 0 && !is_known)
        catalog_walk_keys(catalog, left, 1, note_known, &is_known);
    return is_known;
}

struct extent *extent_new(struct steward *steward, const GArray *keys, GQueue *unlisted)
{
    struct extent *extent = g_new0(struct extent, 1);
    g_autoptr(GArray) all = key_ranges_all();

    extent->steward = steward;
    extent->keys = holding_track(steward->holding, keys);
    extent->planned = key_ranges_copy(extent->keys);
    extent->is_partial = steward->holding || !key_set_covers(extent->keys, all);
    extent->unswept = key_ranges_new();
    if (!extent->is_partial) {
        g_queue_push_tail(unlisted, unlisted_new(""));
        return extent;
    }
    extent->was_unknown = !is_any_known(steward->catalog, extent->keys);
    for (guint i = 0; i < extent->keys->len; i++)
        add_listings(unlisted, key_stretches(key_set_range(extent->keys, i)));
    return extent;
}

void extent_free(struct extent *extent)
{
    holding_untrack(extent->steward->holding, extent->keys);
    g_clear_pointer(&extent->untallied, g_array_unref);
    g_array_unref(extent->unswept);
    g_array_unref(extent->planned);
    g_free(extent);
}

bool extent_is_all_held(const struct extent *extent)
{
    g_autoptr(GArray) held = holding_keys(extent->steward->holding, 0, 0);

    return key_set_covers(extent->keys, held);
}

void extent_plan_again(struct extent *extent, GQueue *unlisted)
{
    if (!extent->is_partial || key_set_covers(extent->keys, extent->planned))
        return;
    extent->has_shrunk = true;
    for (guint i = 0; i < extent->keys->len; i++) {
        const struct key_range *range = key_set_range(extent->keys, i);

        if (range->high && key_ranges_have(extent->planned, range->high))
            add_listings(unlisted, key_stretches_behind(range));
    }
    g_array_unref(extent->planned);
    extent->planned = key_ranges_copy(extent->keys);
}

bool extent_trim(const struct extent *extent, struct unlisted *listing)
{
    if (!extent->has_shrunk)
        return true;

    g_autoptr(GArray) stretch = key_set_of(listing->stretch);
    g_autoptr(GArray) left = key_ranges_common(stretch, extent->keys);

    if (left->len == 0)
        return false;
    g_free(listing->stretch->high);
    listing->stretch->high = g_strdup(key_set_range(left, left->len - 1)->high);
    return true;
}

static void tally_record(void *context, const char *key, const struct record *record)
{
    struct tally *tally = context;

    if (record->item.type == ITEM_ABSENT)
        return;
    tally->keys++;
    tally->key_sum += key_hash(key);
}

static void tally_slice(struct job *job)
{
    struct extent *extent = CONTAINER_OF(job, struct extent, job);

    catalog_walk_keys(extent->steward->catalog, extent->untallied, ROWS_PER_TALLY, tally_record,
                      &extent->tally);
}

static void slice_tallied(struct job *job)
{
    const struct extent *extent = CONTAINER_OF(job, struct extent, job);

    extent->tallied(extent->context);
}

bool extent_go_on_tallying(struct extent *extent, void (*tallied)(void *context), void *context)
{
    if (!extent->untallied)
        extent->untallied = key_ranges_copy(extent->keys);
    if (extent->untallied->len == 0)
        return false;
    extent->tallied = tallied;
    extent->context = context;
    catalog_commit(extent->steward->catalog);
    workers_submit(extent->steward->lookers, &extent->job, tally_slice, slice_tallied);
    return true;
}

void extent_begin_sweep(struct extent *extent)
{
    key_sets_unite(extent->unswept, extent->keys);
}

static void add_if_there(void *keys, const char *key, const struct record *record)
{
    if (record->item.type != ITEM_ABSENT)
        g_ptr_array_add(keys, g_strdup(key));
}

GPtrArray *extent_next_to_sweep(struct extent *extent)
{
    g_autoptr(GArray) unswept = extent->unswept;

    extent->unswept = key_ranges_common(unswept, extent->keys);
    if (extent->unswept->len == 0)
        return NULL;

    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);

    catalog_commit(extent->steward->catalog);
    catalog_walk_keys(extent->steward->catalog, extent->unswept, STORE_PAGE_MAX, add_if_there,
                      keys);
    return keys;
}
