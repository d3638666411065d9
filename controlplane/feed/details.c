#include "controlplane/feed/details.h"

#include "controlplane/feed/follower.h"

/* No object has this sum. */
enum {
    DETAILS_OUTDATED = 1
};

static bool needs_look(const struct detail_plan *plan, const struct store_lookup *entry,
                       const struct record *known)
{
    if (known->number == 0)
        return false;
    /* The listing may be older than the record. */
    if (!item_matches(&known->item, &entry->item))
        return true;
    /* An offer that is yet to be made will have them as they are then. */
    if ((known->flags & RECORD_OWN) && known->number > plan->described_to)
        return false;
    return key_hash(entry->key) % plan->period == plan->phase % plan->period;
}

void details_look(const struct steward *steward, const struct detail_plan *plan,
                  struct store_page *page)
{
    struct reader *reader = reader_new(steward->host.database);
    struct store_lookup *lookups = g_new0(struct store_lookup, page->count);
    struct store_lookup *entries[STORE_PAGE_MAX];
    size_t count = 0;

    sightings_sort(page->entries, page->count);
    for (struct store_lookup *entry = page->entries; entry < page->entries + page->count; entry++) {
        if (entry->error || entry->item.fingerprint.details != 0)
            continue;
        struct record known = catalog_peek_next(steward->catalog, reader, entry->key);

        if (needs_look(plan, entry, &known)) {
            lookups[count].key = entry->key;
            entries[count++] = entry;
        }
    }
    reader_free(reader);
    if (count > 0)
        steward->store->calls->stat(steward->store, lookups, count);
    for (size_t i = 0; i < count; i++)
        *entries[i] = lookups[i];
    g_free(lookups);
}

void details_note_offered(struct steward *steward, const char *key, uint64_t number,
                          uint64_t details)
{
    struct record known = catalog_get(steward->catalog, key);
    struct record amended = known;
    uint64_t before = known.item.fingerprint.details;

    steward->described_to = MAX(steward->described_to, number);
    if (known.number != number || before == details)
        return;
    /* If targets were told different things, all need a new version. */
    amended.item.fingerprint.details = before == 0 ? details : DETAILS_OUTDATED;
    catalog_amend(steward->catalog, key, &known, &amended);
    if (before != 0)
        follower_hint(steward->follower, key);
}
