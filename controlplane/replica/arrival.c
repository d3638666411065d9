#include "controlplane/replica/arrival.h"

#include "controlplane/replica/intake.h"
#include "controlplane/replica/judge.h"
#include "controlplane/replica/landing.h"
#include "controlplane/steward/health.h"
#include "controlplane/store/key.h"

#include <errno.h>

struct discard {
    struct job job;
    struct arrival *arrival;
    enum outcome outcome;
};

static struct bytes keep(uint8_t **storage, struct bytes bytes)
{
    struct bytes kept = {*storage, bytes.length};

    if (bytes.length > 0)
        memcpy(*storage, bytes.data, bytes.length);
    *storage += bytes.length;
    return kept;
}

void arrival_begin(struct slave *slave, const struct offer *offer)
{
    struct bytes key = {(const uint8_t *)offer->key, strlen(offer->key) + 1};
    bool is_symlink = offer->attributes.type == ITEM_SYMLINK;
    struct arrival *arrival = g_malloc(sizeof(*arrival) + key.length + offer->xattrs.length +
                                       (is_symlink ? offer->content.length : 0));
    uint8_t *storage = arrival->storage;

    *arrival = (struct arrival){slave_ref(slave), *offer, .in_waiters.data = arrival};
    arrival->offer.key = (const char *)keep(&storage, key).data;
    arrival->offer.xattrs = keep(&storage, offer->xattrs);
    if (is_symlink)
        arrival->offer.content = keep(&storage, offer->content);
    if (offer->attributes.type == ITEM_DIRECTORY)
        arrival->offer.link = (struct link_mark){0};
    arrival->change.op.key = arrival->offer.key;
    arrival->change.pedigree = offer->pedigree;
    arrival->change.link = arrival->offer.link;

    g_hash_table_insert(slave->arrivals, &arrival->offer.number, arrival);
    slave->weight += offer_weight(offer);
    slave->inflow->arrivals++;

    if (key_is_valid(offer->key) && (offer->key[0] || offer->attributes.type == ITEM_DIRECTORY)) {
        arrival_admit(arrival);
    } else {
        arrival->change.op.error = -EINVAL;
        arrival_end(arrival, OUTCOME_FAILED);
    }
}

void arrival_drop_content(struct arrival *arrival)
{
    struct offer *offer = &arrival->offer;

    if (offer->attributes.type == ITEM_FILE) {
        offer->has_content = offer->attributes.size == 0;
        offer->content = (struct bytes){arrival->storage, 0};
    }
}

static void wait_in(struct arrival *arrival, GQueue *line)
{
    arrival_drop_content(arrival);
    arrival->stage = ARRIVAL_WAITING;
    arrival->awaited = line;
    arrival->slave->inflow->waiting++;
    g_queue_push_tail_link(line, &arrival->in_waiters);
}

static void stop_waiting(struct arrival *arrival)
{
    g_queue_unlink(arrival->awaited, &arrival->in_waiters);
    arrival->awaited = NULL;
    arrival->slave->inflow->waiting--;
}

/* Either finds a landed name of the same file, or makes this the one that brings the content. */
static GQueue *claim_group(struct arrival *arrival)
{
    struct inflow *inflow = arrival->slave->inflow;
    struct link_mark *link = &arrival->offer.link;
    struct store_op *op = &arrival->change.op;
    struct arrival *holder = g_hash_table_lookup(inflow->group_holders, &link->group);
    struct record sibling;

    g_free((char *)g_steal_pointer(&op->link_key));
    if (holder)
        return holder->group_waiters;

    g_autofree char *key = catalog_find_sibling(inflow->steward->catalog, link, &sibling);

    if (key && strcmp(key, op->key) != 0) {
        op->link_key = g_steal_pointer(&key);
        op->link_fingerprint = sibling.item.fingerprint;
        arrival->sibling_dropped = sibling.dropped & ~(1U << DROPPED_HARD_LINK);
    } else {
        arrival->group_waiters = g_queue_new();
        g_hash_table_insert(inflow->group_holders, &link->group, arrival);
    }
    return NULL;
}

static GQueue *claim_key(struct arrival *arrival)
{
    GHashTable *holders = arrival->slave->inflow->key_holders;
    struct arrival *holder = g_hash_table_lookup(holders, arrival->offer.key);

    arrival->holds_key = !holder;
    if (!holder)
        g_hash_table_insert(holders, (char *)arrival->offer.key, arrival);
    return holder ? &holder->key_waiters : NULL;
}

void arrival_admit(struct arrival *arrival)
{
    GQueue *line = arrival->holds_key ? NULL : claim_key(arrival);

    if (!line && arrival->offer.link.group != 0 && !arrival->group_waiters)
        line = claim_group(arrival);
    if (line)
        wait_in(arrival, line);
    else
        judge_soon(arrival);
}

static struct arrival *next_in(GQueue *line)
{
    struct arrival *waiter = g_queue_peek_head(line);

    if (waiter)
        stop_waiting(waiter);
    return waiter;
}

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

static void release_claims(struct arrival *arrival)
{
    struct arrival *waiter;

    if (arrival->awaited)
        stop_waiting(arrival);
    if (arrival->holds_key)
        g_hash_table_remove(arrival->slave->inflow->key_holders, arrival->offer.key);
    if (arrival->group_waiters)
        release_group(arrival);
    while ((waiter = next_in(&arrival->key_waiters)))
        arrival_admit(waiter);
}

static void acknowledge(struct arrival *arrival, enum outcome outcome)
{
    struct steward *steward = arrival->slave->inflow->steward;
    int error = arrival->change.op.error;
    struct note note = {NOTE_ACKNOWLEDGE, arrival->offer.number, .outcome = outcome};

    if (error) {
        note.outcome = OUTCOME_FAILED;
        note.reason = store_strerror(error);
        health_note_error(steward, error);
        steward->refused.key += error == -EINVAL || error == -ELOOP;
        steward->refused.message += error == -EBADMSG;
    }
    exchange_note(&arrival->slave->exchange, &note);
}

static void arrival_free(struct arrival *arrival)
{
    struct slave *slave = arrival->slave;
    struct inflow *inflow = slave->inflow;

    release_claims(arrival);
    g_hash_table_remove(slave->arrivals, &arrival->offer.number);
    slave->weight -= offer_weight(&arrival->offer);
    inflow->arrivals--;
    landing_wake(inflow);
    g_free(arrival->comparison);
    g_free((char *)arrival->change.op.link_key);
    g_free(arrival->change.op.kept_as);
    g_free(arrival->change.lineage);
    g_free(arrival);
    slave_unref(slave);
}

static void discard_staged(struct job *job)
{
    struct arrival *arrival = CONTAINER_OF(job, struct discard, job)->arrival;
    struct store *store = arrival->slave->inflow->steward->store;
    struct store_op *op = &arrival->change.op;

    store->calls->release(store, &op, 1);
}

static void discarded(struct job *job)
{
    g_autofree struct discard *discard = CONTAINER_OF(job, struct discard, job);

    arrival_end(discard->arrival, discard->outcome);
}

void arrival_end(struct arrival *arrival, enum outcome outcome)
{
    g_clear_pointer(&arrival->intake, intake_free);
    if (arrival->comparison)
        g_clear_pointer(&arrival->comparison->hashing, hashing_cancel);
    if (!arrival->change.op.staged) {
        acknowledge(arrival, outcome);
        arrival_free(arrival);
        return;
    }

    struct discard *discard = g_new(struct discard, 1);

    arrival->stage = ARRIVAL_ENDING;
    discard->arrival = arrival;
    discard->outcome = outcome;
    workers_submit(arrival->slave->inflow->workers, &discard->job, discard_staged, discarded);
}

void arrival_withdraw(struct arrival *arrival)
{
    arrival->withdrawn = true;
    if (arrival->stage == ARRIVAL_WAITING || arrival->stage == ARRIVAL_QUERYING ||
        arrival->stage == ARRIVAL_COMPARING ||
        (arrival->stage == ARRIVAL_RECEIVING && !intake_is_busy(arrival->intake)))
        arrival_end(arrival, OUTCOME_WITHDRAWN);
}
