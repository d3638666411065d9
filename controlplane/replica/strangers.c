#include "controlplane/replica/strangers.h"

#include "controlplane/store/emptiness.h"

/* After so many new keys in a row were absent, the next ones are taken to be. */
enum {
    LOOKS_AFTER_A_STRANGER = 10000
};

void strangers_expect(struct steward *steward)
{
    steward->inflow->looks_owed = LOOKS_AFTER_A_STRANGER;
}

void strangers_look_first(struct steward *steward, bool is_whole)
{
    if (steward->store->spares_strangers && !is_whole && !store_is_empty(steward->store))
        strangers_expect(steward);
}

static bool is_new(const struct steward *steward, const struct arrival *arrival)
{
    return catalog_peek(steward->catalog, arrival->offer.key).number == 0;
}

/* Beside a transfer that has to be asked for, a look costs little. */
static bool may_presume(const struct steward *steward, const struct arrival *arrival)
{
    const struct offer *offer = &arrival->offer;

    return steward->inflow->looks_owed == 0 && !arrival->was_refuted &&
           offer->attributes.type == ITEM_FILE && offer->has_content && is_new(steward, arrival);
}

static void learn(struct steward *steward, const struct store_lookup *lookup)
{
    unsigned owed = steward->inflow->looks_owed;

    if (lookup->item.type != ITEM_ABSENT)
        strangers_expect(steward);
    else if (owed > 0)
        atomic_compare_exchange_strong(&steward->inflow->looks_owed, &owed, owed - 1);
}

void strangers_stat(struct steward *steward, struct arrival *const *arrivals,
                    struct store_lookup *lookups, size_t count)
{
    struct store *store = steward->store;

    if (!store->spares_strangers) {
        store->calls->stat(store, lookups, count);
        return;
    }

    struct store_lookup *looks = g_new(struct store_lookup, count);
    size_t looked = 0;

    for (size_t i = 0; i < count; i++) {
        arrivals[i]->is_presumed = may_presume(steward, arrivals[i]);
        if (!arrivals[i]->is_presumed)
            looks[looked++] = lookups[i];
    }
    if (looked > 0)
        store->calls->stat(store, looks, looked);
    for (size_t i = count; i-- > 0;) {
        if (arrivals[i]->is_presumed)
            continue;
        lookups[i] = looks[--looked];
        if (!lookups[i].error && is_new(steward, arrivals[i]))
            learn(steward, &lookups[i]);
    }
    g_free(looks);
}
