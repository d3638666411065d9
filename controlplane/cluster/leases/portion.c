#include "controlplane/cluster/leases/portion.h"

#include "controlplane/store/key_sets.h"

static void clear_lease(void *lease)
{
    key_range_clear(&((struct lease *)lease)->keys);
}

static GArray *new_leases(void)
{
    GArray *leases = g_array_new(false, false, sizeof(struct lease));

    g_array_set_clear_func(leases, clear_lease);
    return leases;
}

static struct lease *lease_at(const GArray *leases, guint index)
{
    return &g_array_index(leases, struct lease, index);
}

static void add_lease(GArray *leases, const struct lease *lease, const struct key_range *keys)
{
    struct lease copy = {key_range_copy(keys), lease->epoch, lease->since};

    g_array_append_val(leases, copy);
}

struct portion *portion_new(struct engine *engine, struct dealer *dealer, uint64_t store)
{
    struct portion *portion = g_new(struct portion, 1);

    *portion = (struct portion){.engine = engine,
                                .dealer = dealer,
                                .store = store,
                                .leases = new_leases(),
                                .is_new = true,
                                .ran_ms = seat_clock_ms()};
    return portion;
}

void portion_free(struct portion *portion)
{
    g_array_unref(portion->leases);
    g_free(portion);
}

static GArray *find_wanted(const struct site_view *view, const struct source *source)
{
    GArray *wanted = new_leases();

    for (guint i = 0; source->is_configured && source->map && i < source->map->ranges->len; i++) {
        const struct range *range = range_map_at(source->map, i);

        if (portion_keeps(view, range))
            add_lease(wanted, &range->lease, &range->lease.keys);
    }
    return wanted;
}

/* Of the leases at `epoch`, or of all if that is 0. */
static GArray *keys_of(const GArray *leases, uint64_t epoch)
{
    GArray *keys = key_ranges_new();

    for (guint i = 0; i < leases->len; i++)
        if (!epoch || lease_at(leases, i)->epoch == epoch)
            key_ranges_add(keys, &lease_at(leases, i)->keys);
    return keys;
}

/* A new set: those of `keys` that are not among `others`. */
static GArray *without(const GArray *keys, const GArray *others)
{
    GArray *rest = key_ranges_copy(keys);

    key_sets_subtract(rest, others);
    return rest;
}

static void keep_only(struct portion *portion, const GArray *keys)
{
    g_autoptr(GArray) before = portion->leases;

    portion->leases = new_leases();
    for (guint i = 0; i < before->len; i++) {
        g_autoptr(GArray) own = key_ranges_new();

        key_ranges_add(own, &lease_at(before, i)->keys);

        g_autoptr(GArray) kept = key_ranges_common(own, keys);

        for (guint k = 0; k < kept->len; k++)
            add_lease(portion->leases, lease_at(before, i),
                      &g_array_index(kept, struct key_range, k));
    }
}

static void given_up(void *context)
{
    struct portion *portion = context;

    if (--portion->giving_up == 0 && portion->dealer)
        dealer_hurry(portion->dealer);
}

static void give_up_lost(struct portion *portion, const GArray *wanted, bool gently)
{
    g_autoptr(GArray) held = portion->is_new ? key_ranges_all() : keys_of(portion->leases, 0);
    g_autoptr(GArray) kept = keys_of(wanted, 0);
    g_autoptr(GArray) lost = without(held, kept);

    portion->is_new = false;
    if (lost->len > 0)
        keep_only(portion, kept);
    portion->giving_up += lost->len;
    for (guint i = 0; i < lost->len; i++)
        engine_give_up_range(portion->engine, portion->store,
                             &g_array_index(lost, struct key_range, i), gently, given_up, portion);
}

/* A split, or the merge that undoes one, is no news to the engine. */
static bool has_been_given(const struct portion *portion, const struct lease *lease)
{
    g_autoptr(GArray) given = keys_of(portion->leases, lease->epoch);
    g_autoptr(GArray) keys = key_ranges_new();

    key_ranges_add(keys, &lease->keys);

    g_autoptr(GArray) missing = without(keys, given);

    return missing->len == 0;
}

static bool are_same(const GArray *a, const GArray *b)
{
    for (guint i = 0; a->len == b->len && i < a->len; i++)
        if (lease_at(a, i)->epoch != lease_at(b, i)->epoch ||
            !key_range_equal(&lease_at(a, i)->keys, &lease_at(b, i)->keys))
            return false;
    return a->len == b->len;
}

bool portion_follow(struct portion *portion, const struct site_view *view,
                    const struct source *source, bool gently)
{
    g_autoptr(GArray) wanted = find_wanted(view, source);

    if (!portion->is_new && are_same(wanted, portion->leases))
        return portion->giving_up == 0;
    give_up_lost(portion, wanted, gently);
    if (portion->giving_up > 0)
        return false;
    for (guint i = 0; i < wanted->len; i++)
        if (!has_been_given(portion, lease_at(wanted, i)))
            engine_take_range(portion->engine, portion->store, lease_at(wanted, i));
    g_array_unref(portion->leases);
    portion->leases = g_steal_pointer(&wanted);
    return true;
}

bool portion_has_start(const struct portion *portion)
{
    return portion->leases->len > 0 && lease_at(portion->leases, 0)->keys.low[0] == '\0';
}
