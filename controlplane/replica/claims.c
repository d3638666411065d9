#include "controlplane/replica/claims.h"

#include "controlplane/base/path.h"
#include "controlplane/catalog/names.h"
#include "controlplane/feed/follower.h"
#include "controlplane/replica/crossing.h"
#include "controlplane/replica/judge.h"
#include "controlplane/store/key.h"

#include <errno.h>

/* Arrivals that have to do with one key without holding it, and those that wait for them all. */
struct company {
    size_t count;
    GQueue waiters;
    char key[];
};

static void wait_in(struct arrival *arrival, GQueue *line)
{
    arrival_drop_content(arrival);
    arrival->stage = ARRIVAL_WAITING;
    arrival->awaited = line;
    arrival->slave->dock->waiting++;
    g_queue_push_tail_link(line, &arrival->in_waiters);
}

static void stop_waiting(struct arrival *arrival)
{
    g_queue_unlink(arrival->awaited, &arrival->in_waiters);
    arrival->awaited = NULL;
    arrival->slave->dock->waiting--;
}

static struct arrival *next_in(GQueue *line)
{
    struct arrival *waiter = g_queue_peek_head(line);

    if (waiter)
        stop_waiting(waiter);
    return waiter;
}

/* NOLINTBEGIN(misc-no-recursion): those that wait for linkers have one name, and claim no group */
static void admit_all(GQueue *line)
{
    struct arrival *waiter;

    while ((waiter = next_in(line)))
        arrival_admit(waiter);
}

static struct company *join(GHashTable *companies, const char *key)
{
    struct company *company = g_hash_table_lookup(companies, key);

    if (!company) {
        size_t size = strlen(key) + 1;

        company = g_malloc0(sizeof(*company) + size);
        memcpy(company->key, key, size);
        g_hash_table_insert(companies, company->key, company);
    }
    company->count++;
    return company;
}

/* Takes NULL. */
static void leave(GHashTable *companies, struct company *company)
{
    if (!company || --company->count > 0)
        return;
    if (g_hash_table_lookup(companies, company->key) == company)
        g_hash_table_remove(companies, company->key);
    admit_all(&company->waiters);
    g_free(company);
}

/* It may be given its attributes in place, as a file that has one name. */
static bool is_lone_file(const struct arrival *arrival)
{
    enum item_type type = arrival->offer.attributes.type;

    return arrival->offer.link.group == 0 && type != ITEM_ABSENT && type != ITEM_DIRECTORY;
}

/* Either finds a landed name of the same file, or makes this the one that brings the content. */
static GQueue *claim_group(struct arrival *arrival)
{
    struct inflow *inflow = arrival->slave->inflow;
    struct link_mark *link = &arrival->offer.link;

    g_clear_pointer(&arrival->sibling, g_free);
    leave(inflow->linkers, g_steal_pointer(&arrival->linkers));

    struct arrival *holder = g_hash_table_lookup(inflow->group_holders, &link->group);

    if (holder)
        return holder->group_waiters;

    struct sibling sibling = catalog_find_sibling(inflow->steward->catalog, link);
    g_autofree char *key = sibling.key;

    if (key && strcmp(key, arrival->offer.key) != 0) {
        holder = g_hash_table_lookup(inflow->key_holders, key);
        if (holder && is_lone_file(holder))
            return &holder->key_waiters;
        arrival->linkers = join(inflow->linkers, key);
        arrival->sibling = g_steal_pointer(&key);
        arrival->sibling_fingerprint = sibling.fingerprint;
        /* Other names may land first. */
        arrival->sibling_fingerprint.changed_ns = 0;
        arrival->sibling_dropped = sibling.dropped & ~(1U << DROPPED_HARD_LINK);
    } else {
        arrival->group_waiters = g_queue_new();
        g_hash_table_insert(inflow->group_holders, &link->group, arrival);
    }
    return NULL;
}

/*
 * The holder of a key above this one that is to become a directory, or that is not to. `clear` and
 * what is above it are passed over.
 */
static struct arrival *holder_above(const struct arrival *arrival, bool of_directory,
                                    const char *clear)
{
    char ancestor[KEY_MAX + 1];

    g_strlcpy(ancestor, arrival->offer.key, sizeof(ancestor));
    while (key_to_parent(ancestor) && ancestor[0] != '\0' && !path_beneath(clear, ancestor)) {
        struct arrival *holder = g_hash_table_lookup(arrival->slave->inflow->key_holders, ancestor);

        if (holder && (holder->offer.attributes.type == ITEM_DIRECTORY) == of_directory)
            return holder;
    }
    return NULL;
}

static struct arrival *obstacle_above(const struct arrival *arrival)
{
    char *clear = arrival->slave->inflow->clear_path;
    struct arrival *holder = holder_above(arrival, false, clear);

    if (!holder) {
        g_strlcpy(clear, arrival->offer.key, KEY_MAX + 1);
        key_to_parent(clear);
    }
    return holder;
}

static void hold(struct arrival *arrival, const char *key)
{
    struct inflow *inflow = arrival->slave->inflow;

    g_hash_table_insert(inflow->key_holders, (char *)key, arrival);
    if (path_beneath(inflow->clear_path, key))
        inflow->clear_path[0] = '\0';
}

static struct company *linkers_in_the_way(const struct arrival *arrival)
{
    GHashTable *linkers = arrival->slave->inflow->linkers;
    const char *from = arrival->offer.move.from;

    if (g_hash_table_size(linkers) == 0 || !is_lone_file(arrival))
        return NULL;
    struct company *company = g_hash_table_lookup(linkers, arrival->offer.key);

    return company || !from ? company : g_hash_table_lookup(linkers, from);
}

static GQueue *claim_key(struct arrival *arrival)
{
    GHashTable *holders = arrival->slave->inflow->key_holders;
    bool is_flat = arrival->slave->inflow->steward->store->is_flat;
    struct arrival *holder = is_flat && arrival->crossing ? crossing_choose_form(arrival) : NULL;
    const char *from = arrival->offer.move.from;

    if (!holder)
        holder = g_hash_table_lookup(holders, arrival->offer.key);
    if (!holder && from)
        holder = g_hash_table_lookup(holders, from);
    if (!holder && !is_flat)
        holder = obstacle_above(arrival);
    if (holder)
        return &holder->key_waiters;

    struct company *linkers = linkers_in_the_way(arrival);

    if (linkers)
        return &linkers->waiters;
    arrival->holds_key = true;
    hold(arrival, arrival->offer.key);
    if (from)
        hold(arrival, from);
    return NULL;
}

void arrival_admit(struct arrival *arrival)
{
    GQueue *line = arrival->holds_key ? NULL : claim_key(arrival);

    if (!line && arrival->offer.link.group != 0 && !arrival->group_waiters && !arrival->has_landed)
        line = claim_group(arrival);
    if (line)
        wait_in(arrival, line);
    else
        judge_soon(arrival);
}
/* NOLINTEND(misc-no-recursion) */

/* The same content, from the same master, would only fail in the same way. */
static int shared_failure(const struct arrival *holder, const struct arrival *waiter)
{
    if (holder->slave != waiter->slave || holder->offer.link.state != waiter->offer.link.state)
        return 0;
    if (holder->change.op.error == -ENOSPC)
        return -ENOSPC;
    return holder->withdrawn && holder->stage != ARRIVAL_LANDING ? -ESTALE : 0;
}

static void release_group(struct arrival *holder)
{
    GQueue *line = holder->group_waiters;
    struct arrival *waiter;

    g_hash_table_remove(holder->slave->inflow->group_holders, &holder->offer.link.group);
    while ((waiter = next_in(line))) {
        waiter->change.op.error = shared_failure(holder, waiter);
        if (waiter->change.op.error) {
            arrival_end(waiter, OUTCOME_FAILED);
            continue;
        }
        arrival_admit(waiter);
        /* The next holder takes over the line, or a long one would be gone through for each. */
        if (waiter->group_waiters) {
            g_queue_free(waiter->group_waiters);
            waiter->group_waiters = line;
            return;
        }
    }
    g_queue_free(line);
}

static void join_departure(struct arrival *arrival, const char *leaving)
{
    g_autofree char *directory = g_strdup(leaving);

    key_to_parent(directory);
    arrival->departure = join(arrival->slave->inflow->departures, directory);
}

void claims_begin(struct arrival *arrival)
{
    GHashTable *departures = arrival->slave->inflow->departures;
    const struct offer *offer = &arrival->offer;
    void *awaited = NULL;

    if (arrival->slave->inflow->steward->store->is_flat) {
        arrival_admit(arrival);
        return;
    }
    /* A departure that is awaited takes no more. */
    if (offer->attributes.type != ITEM_DIRECTORY && g_hash_table_size(departures) > 0)
        g_hash_table_steal_extended(departures, offer->key, NULL, &awaited);
    if (offer->move.from || offer->attributes.type == ITEM_ABSENT)
        join_departure(arrival, offer->move.from ? offer->move.from : offer->key);
    if (awaited)
        wait_in(arrival, &((struct company *)awaited)->waiters);
    else
        arrival_admit(arrival);
}

bool claims_wait_for_path(struct arrival *arrival)
{
    struct arrival *holder = holder_above(arrival, true, "");

    if (holder)
        wait_in(arrival, &holder->key_waiters);
    return holder != NULL;
}

static gboolean is_beneath(void *key, void *holder, void *directory)
{
    (void)holder;
    return key_is_beneath(key, directory);
}

bool claims_any_beneath(const struct arrival *arrival)
{
    const struct inflow *inflow = arrival->slave->inflow;
    g_autofree char *prefix = g_strconcat(arrival->offer.key, "/", NULL);
    g_autoptr(GPtrArray) landed = catalog_list(inflow->steward->catalog, prefix, NULL, 1);

    /* A placeholder under a tombstone is in no list but that of the keys asked for. */
    return landed->len > 0 || key_set_has_beneath(&inflow->mending.wanted, arrival->offer.key) ||
           g_hash_table_find(inflow->key_holders, is_beneath, (char *)arrival->offer.key);
}

bool claims_any_alive_beneath(const struct arrival *arrival)
{
    const struct inflow *inflow = arrival->slave->inflow;

    return catalog_any_beneath(inflow->steward->catalog, arrival->offer.key, NULL, NULL) ||
           g_hash_table_find(inflow->key_holders, is_beneath, (char *)arrival->offer.key);
}

void claims_seek_other_sibling(struct arrival *arrival)
{
    struct inflow *inflow = arrival->slave->inflow;
    struct arrival *holder = g_hash_table_lookup(inflow->key_holders, arrival->sibling);
    struct record record = catalog_get(inflow->steward->catalog, arrival->sibling);

    /* It may be on its way to a new name. One that is landing waits for nothing. */
    if (holder && holder->stage == ARRIVAL_LANDING) {
        wait_in(arrival, &holder->key_waiters);
        return;
    }
    if (fingerprint_matches(&arrival->sibling_fingerprint, &record.item.fingerprint))
        catalog_drop_sibling(inflow->steward->catalog, &record);
    arrival_admit(arrival);
}

/* The follower mints it, since it may be part of a rename, or a directory with keys in it. */
void claims_wait_for_mint(struct arrival *arrival)
{
    struct inflow *inflow = arrival->slave->inflow;

    follower_hint(inflow->steward->follower, arrival->offer.key);
    arrival->mint_ticket = follower_flush(inflow->steward->follower);
    arrival->mints_awaited++;
    wait_in(arrival, &inflow->awaiting_mint);
}

void claims_admit_minted(struct inflow *inflow)
{
    const struct arrival *first;

    while ((first = g_queue_peek_head(&inflow->awaiting_mint)) &&
           follower_has_flushed(inflow->steward->follower, first->mint_ticket))
        arrival_admit(next_in(&inflow->awaiting_mint));
}

void claims_release(struct arrival *arrival)
{
    GHashTable *holders = arrival->slave->inflow->key_holders;

    if (arrival->awaited)
        stop_waiting(arrival);
    if (arrival->holds_key)
        g_hash_table_remove(holders, arrival->offer.key);
    if (arrival->holds_key && arrival->offer.move.from)
        g_hash_table_remove(holders, arrival->offer.move.from);
    if (arrival->group_waiters)
        release_group(arrival);
    admit_all(&arrival->key_waiters);
    leave(arrival->slave->inflow->linkers, arrival->linkers);
    leave(arrival->slave->inflow->departures, arrival->departure);
}
