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

static bool has_offered_etag(const struct offer *offer, const struct item *found)
{
    return etag_id(&offer->attributes.object.etag) == found->fingerprint.id &&
           offer->attributes.size == found->fingerprint.size;
}

/*
 * What a cluster's member offers without its content is likely to be there, and a listing shows
 * that. The adoption has a look of its own, for the metadata.
 */
static enum lookup_aim aim_for(const struct steward *steward, const struct offer *offer)
{
    return steward->host.membership && !offer->has_content && offer->attributes.object.has_md5
               ? LOOKUP_LISTED
               : LOOKUP_EXACT;
}

/* Only an exact look shows the imprint of an object that is to be replaced. */
static void look_closer(struct store *store, struct arrival *const *arrivals,
                        struct store_lookup *lookups, size_t count)
{
    g_autoptr(GArray) looks = g_array_new(false, false, sizeof(struct store_lookup));

    for (size_t i = 0; i < count; i++) {
        if (lookups[i].aim == LOOKUP_LISTED && lookups[i].item.type == ITEM_FILE &&
            lookups[i].item.fingerprint.details == 0 &&
            !has_offered_etag(&arrivals[i]->offer, &lookups[i].item))
            g_array_append_vals(looks, &(struct store_lookup){.key = lookups[i].key}, 1);
    }
    if (looks->len > 0)
        store->calls->stat(store, (struct store_lookup *)looks->data, looks->len);
    for (size_t i = 0, next = 0; i < count && next < looks->len; i++) {
        if (lookups[i].key == g_array_index(looks, struct store_lookup, next).key)
            lookups[i] = g_array_index(looks, struct store_lookup, next++);
    }
}

static void stat_unless_presumed(struct steward *steward, struct arrival *const *arrivals,
                                 struct store_lookup *lookups, size_t count)
{
    struct store *store = steward->store;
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

void strangers_stat(struct steward *steward, struct arrival *const *arrivals,
                    struct store_lookup *lookups, size_t count)
{
    struct store *store = steward->store;

    for (size_t i = 0; i < count; i++)
        lookups[i].aim = aim_for(steward, &arrivals[i]->offer);
    if (store->spares_strangers)
        stat_unless_presumed(steward, arrivals, lookups, count);
    else
        store->calls->stat(store, lookups, count);
    look_closer(store, arrivals, lookups, count);
}
