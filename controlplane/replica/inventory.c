#include "controlplane/replica/inventory.h"

#include "controlplane/replica/arrival.h"
#include "controlplane/replica/crossing.h"
#include "controlplane/replica/fences.h"
#include "controlplane/replica/patrol.h"
#include "controlplane/replica/stand_in.h"
#include "controlplane/steward/health.h"
#include "controlplane/store/key_stretch.h"

#define SETTLING_PAUSE MILLISECONDS(20)

struct inventory {
    struct steward *steward;
    struct slave *slave; /* NULL once it is cancelled */
    struct title title;  /* its keys are owned */
    struct job job;
    struct timer timer;
    bool wants_room;
    bool is_listed;
    int error;

    char *after;             /* in the catalog; NULL at first */
    struct store_page *page; /* in its place, where the bucket is shared with other members */
    GArray *stretches;       /* those that are yet to be listed */
};

static bool is_barred(const struct arrival *arrival)
{
    const struct origin *origin = &arrival->offer.pedigree.version.origin;
    g_autofree char *name = origin_is_leased(origin) ? crossing_name_of_arrival(arrival) : NULL;

    return name && fences_bar(arrival->slave->inflow->fences, arrival->slave->sender, name, origin);
}

/* Of the offers that have come, and are from a lease which has been succeeded since. */
static GArray *barred_numbers(const struct slave *slave)
{
    GArray *numbers = g_array_new(false, false, sizeof(uint64_t));
    GHashTableIter arrivals;

    g_hash_table_iter_init(&arrivals, slave->arrivals);
    for (void *number, *arrival; g_hash_table_iter_next(&arrivals, &number, &arrival);) {
        if (is_barred(arrival))
            g_array_append_vals(numbers, number, 1);
    }
    return numbers;
}

static void withdraw_barred(void *data, void *unused)
{
    g_autoptr(GArray) numbers = barred_numbers(data);

    (void)unused;
    slave_withdraw(data, numbers);
}

void inventory_hear_title(struct slave *slave, const struct title *title)
{
    struct inflow *inflow = slave->inflow;
    struct catalog *catalog = inflow->steward->catalog;

    fences_raise(inflow->fences, slave->sender, title);
    if (!catalog->totals.whole && fences_are_whole(inflow->fences, slave->sender, title->family))
        catalog->totals.whole = catalog->totals_changed = true;
}

/* What is too far along to be withdrawn must have landed before stock is taken. */
static bool has_settled(const struct inflow *inflow)
{
    GHashTableIter holders;

    g_hash_table_iter_init(&holders, inflow->key_holders);
    for (void *holder; g_hash_table_iter_next(&holders, NULL, &holder);) {
        if (is_barred(holder))
            return false;
    }
    return true;
}

static void name(const struct inventory *inventory, const char *key)
{
    if (key_range_has(&inventory->title.keys, key))
        exchange_note(&inventory->slave->exchange, &(struct note){NOTE_IN_STOCK, .key = key});
}

static bool is_wanted(const struct inventory *inventory, const struct record *record)
{
    return version_exists(&record->pedigree.version) &&
           record->pedigree.version.origin.random == inventory->title.family;
}

/* What a task without deletes has left over counts; a directory that is not empty does not. */
static void name_if_recorded(const struct inventory *inventory, const char *key)
{
    struct record record = catalog_get(inventory->steward->catalog, key);

    if (record.item.type == ITEM_ABSENT || !is_wanted(inventory, &record) ||
        (record.item.type == ITEM_DIRECTORY && record_is_tombstone(&record)))
        return;

    g_autofree char *object =
        inventory->steward->store->is_flat ? g_strdup(key) : crossing_name_of_record(key, &record);

    name(inventory, object);
}

/* A tree's key is an object's name less a suffix, so it can sort before the range. */
static void name_first_records(struct inventory *inventory)
{
    const char *low = inventory->title.keys.low;

    for (size_t length = 0; length <= strlen(low); length++) {
        g_autofree char *key = g_strndup(low, length);

        name_if_recorded(inventory, key);
    }
    inventory->after = g_strdup(low);
}

static void name_page_of_records(struct inventory *inventory)
{
    if (!inventory->after)
        name_first_records(inventory);

    g_autoptr(GPtrArray) keys =
        catalog_list(inventory->steward->catalog, "", inventory->after, STORE_PAGE_MAX);

    for (guint i = 0; i < keys->len; i++)
        name_if_recorded(inventory, keys->pdata[i]);
    g_free(inventory->after);
    inventory->after = keys->len == STORE_PAGE_MAX ? g_strdup(keys->pdata[keys->len - 1]) : NULL;
    inventory->is_listed =
        !inventory->after || !key_range_has(&inventory->title.keys, inventory->after);
    if (database_failure(inventory->steward->host.database))
        inventory->error = -EIO;
}

/* Leaves in the page what is the family's, by this member's records or else by imprints. */
static void sift_page(struct inventory *inventory)
{
    struct store *store = inventory->steward->store;
    struct store_page *page = inventory->page;
    struct store_lookup *unknown = g_new(struct store_lookup, page->count);
    size_t unknown_count = 0;
    size_t kept = 0;

    for (size_t i = 0; i < page->count; i++) {
        const struct store_lookup *entry = &page->entries[i];
        struct record record = catalog_peek(inventory->steward->catalog, entry->key);

        if (is_wanted(inventory, &record) && item_matches(&record.item, &entry->item))
            page->entries[kept++] = *entry;
        else if (!entry->error && key_range_has(&inventory->title.keys, entry->key))
            unknown[unknown_count++] = (struct store_lookup){.key = entry->key};
    }
    if (unknown_count > 0)
        store->calls->stat(store, unknown, unknown_count);
    for (size_t i = 0; i < unknown_count; i++) {
        if (stand_in_is_of_family(&unknown[i], inventory->title.family))
            page->entries[kept++] = unknown[i];
        /* Spate has put nothing under a name that it cannot ask for. */
        else if (unknown[i].error && unknown[i].error != -STORE_ENAME)
            inventory->error = unknown[i].error;
    }
    page->count = kept;
    g_free(unknown);
}

static void list_page(struct job *job)
{
    struct inventory *inventory = CONTAINER_OF(job, struct inventory, job);
    struct store *store = inventory->steward->store;

    g_string_chunk_clear(inventory->page->keys);
    inventory->page->within = &g_array_index(inventory->stretches, struct key_range, 0);
    inventory->error = store->calls->list(store, "", inventory->page);
    if (!inventory->page->cursor)
        g_array_remove_index(inventory->stretches, 0);
    inventory->is_listed = inventory->stretches->len == 0;
    if (inventory->error)
        inventory->page->count = 0;
    else if (!inventory->title.is_survey)
        sift_page(inventory);
}

static void inventory_free(struct inventory *inventory)
{
    struct store *store = inventory->steward->store;
    struct store_page *page = inventory->page;

    if (page && page->cursor)
        store->calls->abandon_list(store, page->cursor);
    if (page)
        g_string_chunk_free(page->keys);
    timer_stop(&inventory->timer);
    key_range_clear(&inventory->title.keys);
    g_clear_pointer(&inventory->stretches, g_array_unref);
    g_free(page);
    g_free(inventory->after);
    g_free(inventory);
}

static void end_page(struct inventory *inventory)
{
    struct slave *slave = inventory->slave;
    int error = inventory->error;

    if (!error && !inventory->is_listed) {
        inventory->wants_room = true;
        stream_want_room(slave->exchange.stream, CHUNK_SMALL);
        return;
    }
    health_note_error(inventory->steward, error);
    exchange_note(&slave->exchange,
                  &(struct note){NOTE_STOCK_ENDS,
                                 .outcome = error ? OUTCOME_FAILED : OUTCOME_LANDED,
                                 .error = error});
    inventory_free(g_steal_pointer(&slave->inventory));
}

/* Returns NULL if it was cancelled meanwhile. */
static struct inventory *back_from(struct job *job)
{
    struct inventory *inventory = CONTAINER_OF(job, struct inventory, job);

    if (inventory->slave)
        return inventory;
    inventory_free(inventory);
    return NULL;
}

static void page_listed(struct job *job)
{
    struct inventory *inventory = back_from(job);

    if (!inventory)
        return;
    for (size_t i = 0; i < inventory->page->count; i++)
        name(inventory, inventory->page->entries[i].key);
    end_page(inventory);
}

static void take_page(struct inventory *inventory)
{
    if (inventory->page) {
        workers_submit(inventory->steward->lookers, &inventory->job, list_page, page_listed);
    } else {
        name_page_of_records(inventory);
        end_page(inventory);
    }
}

static void begin_once_settled(void *context)
{
    struct inventory *inventory = context;

    if (inventory->title.is_survey || has_settled(inventory->slave->inflow))
        take_page(inventory);
    else
        timer_start(&inventory->timer, SETTLING_PAUSE);
}

static void drop_bequests(struct job *job)
{
    const struct inventory *inventory = CONTAINER_OF(job, struct inventory, job);
    const struct title *title = &inventory->title;
    struct store *store = inventory->steward->store;

    if (store->calls->drop_bequests)
        store->calls->drop_bequests(store, &title->keys, title->family, title->since);
}

static void bequests_dropped(struct job *job)
{
    struct inventory *inventory = back_from(job);

    if (inventory)
        begin_once_settled(inventory);
}

bool inventory_begin(struct slave *slave, const struct title *title)
{
    struct steward *steward = slave->inflow->steward;

    if (slave->inventory || !slave->is_flat)
        return false;

    struct inventory *inventory = slave->inventory = g_new(struct inventory, 1);

    *inventory = (struct inventory){steward, slave, .title = *title};
    inventory->title.keys = key_range_copy(&title->keys);
    if (steward->host.membership) {
        inventory->page = g_new0(struct store_page, 1);
        inventory->page->keys = g_string_chunk_new(CHUNK_SMALL);
        inventory->stretches = key_stretches(&inventory->title.keys);
    }
    g_queue_foreach(&slave->inflow->slaves, withdraw_barred, NULL);
    timer_init(&inventory->timer, steward->loop, begin_once_settled, inventory);
    workers_submit(steward->lookers, &inventory->job, drop_bequests, bequests_dropped);
    return true;
}

void inventory_go_on(struct slave *slave)
{
    struct inventory *inventory = slave->inventory;

    if (inventory && inventory->wants_room) {
        inventory->wants_room = false;
        take_page(inventory);
    }
}

void inventory_cancel(struct slave *slave)
{
    struct inventory *inventory = g_steal_pointer(&slave->inventory);

    if (inventory && (inventory->wants_room || inventory->timer.place))
        inventory_free(inventory);
    else if (inventory)
        inventory->slave = NULL;
}

void inventory_hear_want_scan(struct slave *slave, bool is_demanded)
{
    struct steward *steward = slave->inflow->steward;

    if (!steward->host.membership)
        return;
    if (is_demanded)
        patrol_request(steward->patrol);
    else if (!steward->store->spares_strangers)
        patrol_soon(steward->patrol);
}

void inventory_store_scanned(struct inflow *inflow, bool was_demanded)
{
    for (const GList *link = inflow->slaves.head; link; link = link->next) {
        struct slave *slave = link->data;

        if (inflow->steward->host.membership && slave->welcomed && !slave->dock->is_live)
            exchange_note(&slave->exchange,
                          &(struct note){NOTE_STOCK_STALE, .number = was_demanded});
    }
}
