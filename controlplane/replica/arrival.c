#include "controlplane/replica/arrival.h"

#include "controlplane/base/path.h"
#include "controlplane/replica/burden.h"
#include "controlplane/replica/claims.h"
#include "controlplane/replica/crossing.h"
#include "controlplane/replica/fences.h"
#include "controlplane/replica/intake.h"
#include "controlplane/replica/landing.h"
#include "controlplane/replica/strangers.h"
#include "controlplane/steward/health.h"
#include "controlplane/store/key.h"

#include <errno.h>

struct discard {
    struct job job;
    struct arrival *arrival;
    enum outcome outcome;
    bool starts_over;
};

static struct bytes keep(uint8_t **storage, struct bytes bytes)
{
    struct bytes kept = {*storage, bytes.length};

    if (bytes.length > 0)
        memcpy(*storage, bytes.data, bytes.length);
    *storage += bytes.length;
    return kept;
}

static bool can_hold(const struct steward *steward, const char *key)
{
    return steward->store->is_flat ? key[0] != '\0' : key_is_valid(key);
}

static const char *usable_old_name(const struct steward *steward, const struct offer *offer)
{
    const char *from = offer->move.from;
    bool can_move =
        offer->attributes.type != ITEM_DIRECTORY && offer->attributes.type != ITEM_ABSENT;

    return from && can_move && can_hold(steward, from) && can_hold(steward, offer->key) &&
                   !path_beneath(from, offer->key) && !path_beneath(offer->key, from)
               ? from
               : NULL;
}

static struct arrival *arrival_new(struct slave *slave, const struct offer *offer, bool is_link)
{
    struct bytes key = {(const uint8_t *)offer->key, strlen(offer->key) + 1};
    const char *old_name = usable_old_name(slave->inflow->steward, offer);
    struct bytes from = {(const uint8_t *)old_name, old_name ? strlen(old_name) + 1 : 0};
    struct arrival *arrival =
        g_malloc(sizeof(*arrival) + key.length + from.length + offer->xattrs.length +
                 (is_link ? offer->content.length : 0));
    uint8_t *storage = arrival->storage;

    *arrival = (struct arrival){slave_ref(slave), *offer, .in_waiters.data = arrival,
                                .keeps_content = is_link};
    arrival->offer.key = (const char *)keep(&storage, key).data;
    arrival->offer.move.from = old_name ? (const char *)keep(&storage, from).data : NULL;
    arrival->offer.xattrs = keep(&storage, offer->xattrs);
    if (is_link)
        arrival->offer.content = keep(&storage, offer->content);
    if (offer->attributes.type == ITEM_DIRECTORY || offer->attributes.type == ITEM_ABSENT)
        arrival->offer.link = (struct link_mark){0};
    arrival->change.op.key = arrival->offer.key;
    return arrival;
}

static int check_offer(const struct steward *steward, const struct offer *offer)
{
    enum item_type type = offer->attributes.type;
    uint64_t now_ns = loop_wall_clock_ns();

    if (version_is_far_ahead(&offer->pedigree.version, now_ns) ||
        version_is_far_ahead(&offer->move.tombstone.version, now_ns))
        return -STORE_EFUTURE;
    if (steward->store->is_flat &&
        (type == ITEM_DIRECTORY || type == ITEM_SYMLINK || type == ITEM_FIFO ||
         offer->link.group != 0 || offer->is_left_over))
        return -EBADMSG;
    return can_hold(steward, offer->key) && (offer->key[0] || type == ITEM_DIRECTORY) ? 0 : -EINVAL;
}

void arrival_begin(struct slave *slave, const struct offer *offer)
{
    const struct steward *steward = slave->inflow->steward;
    struct offer own = *offer;
    int error = 0;
    struct crossing *crossing =
        slave->is_flat != steward->store->is_flat ? crossing_new(steward, &own, &error) : NULL;
    struct arrival *arrival = arrival_new(
        slave, &own, offer->attributes.type == ITEM_SYMLINK || own.attributes.type == ITEM_SYMLINK);

    arrival->crossing = crossing;
    arrival->weight = offer_weight(offer);
    g_hash_table_insert(slave->arrivals, &arrival->offer.number, arrival);
    slave->weight += arrival->weight;
    slave->dock->arrivals++;

    if (!error)
        error = check_offer(steward, &own);
    if (!error && fences_bar(slave->inflow->fences, slave->sender, offer->key,
                             &offer->pedigree.version.origin))
        error = -STORE_ELEASE;
    if (!error && burden_bars_offer(slave->inflow, &own))
        error = -STORE_EHOME;
    /* What this store cannot hold is not there to be deleted. */
    if (error == -EINVAL && crossing && own.attributes.type == ITEM_ABSENT) {
        arrival_end(arrival, OUTCOME_DUPLICATE);
    } else if (error) {
        arrival->change.op.error = error;
        arrival_end(arrival, OUTCOME_FAILED);
    } else {
        claims_begin(arrival);
    }
}

void arrival_drop_content(struct arrival *arrival)
{
    struct offer *offer = &arrival->offer;

    if (offer->attributes.type == ITEM_FILE && !arrival->keeps_content) {
        offer->has_content = offer->attributes.size == 0;
        offer->content = (struct bytes){arrival->storage, 0};
    }
}

/* Keys may have landed beneath a dead directory since it was found absent, in a placeholder. */
static void settle_asking(struct steward *steward, const struct arrival *arrival)
{
    const char *key = arrival->offer.key;

    if (!arrival->offer.is_left_over || arrival->change.op.expected.type != ITEM_ABSENT ||
        !catalog_any_beneath(steward->catalog, key, NULL, NULL))
        mend_stop_asking(steward, key);
    else if (arrival->step == STEP_RECORD)
        mend_ask(steward, key);
}

static void acknowledge(struct arrival *arrival, enum outcome outcome)
{
    struct steward *steward = arrival->slave->inflow->steward;
    int error = arrival->change.op.error;
    struct note note = {NOTE_ACKNOWLEDGE, arrival->offer.number, .outcome = outcome};

    if (error == -ENOTEMPTY && arrival->step == STEP_REMOVE) {
        note.outcome = OUTCOME_NOT_EMPTY;
    } else if (error) {
        note.outcome = OUTCOME_FAILED;
        note.error = error;
        health_note_error(steward, error);
        steward->refused.key += error == -EINVAL || error == -ELOOP;
        steward->refused.message += error == -EBADMSG;
    }
    bool is_newer = outcome == OUTCOME_NEWER || outcome == OUTCOME_NEWER_AND_DIFFERENT;
    /* Another master may have the version that would mend it. */
    if (note.outcome != OUTCOME_FAILED && note.outcome != OUTCOME_WITHDRAWN &&
        !(is_newer && arrival->found_foreign))
        settle_asking(steward, arrival);
    exchange_note(&arrival->slave->exchange, &note);
}

static void arrival_free(struct arrival *arrival)
{
    struct slave *slave = arrival->slave;
    claims_release(arrival);
    g_hash_table_remove(slave->arrivals, &arrival->offer.number);
    slave->weight -= arrival->weight;
    slave->dock->arrivals--;
    landing_wake(slave->dock);
    g_clear_pointer(&arrival->xattrs, g_byte_array_unref);
    g_clear_pointer(&arrival->crossing, crossing_free);
    peek_clear(&arrival->peek);
    g_free(arrival->comparison);
    g_free(arrival->sibling);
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

static void judge_anew(struct arrival *arrival)
{
    g_free(arrival->change.op.kept_as);
    arrival->change.op = (struct store_op){.key = arrival->offer.key};
    arrival_admit(arrival);
}

static void discarded(struct job *job)
{
    g_autofree struct discard *discard = CONTAINER_OF(job, struct discard, job);

    if (discard->starts_over && !discard->arrival->withdrawn)
        judge_anew(discard->arrival);
    else
        arrival_end(discard->arrival, discard->outcome);
}

static void begin_discarding(struct arrival *arrival, enum outcome outcome, bool starts_over)
{
    struct discard *discard = g_new(struct discard, 1);

    *discard = (struct discard){.arrival = arrival, .outcome = outcome, .starts_over = starts_over};
    arrival->stage = ARRIVAL_ENDING;
    arrival->change.op.keeps_partial = !arrival->is_outdated;
    workers_submit(arrival->slave->dock->workers, &discard->job, discard_staged, discarded);
}

void arrival_start_over(struct arrival *arrival)
{
    begin_discarding(arrival, OUTCOME_WITHDRAWN, true);
}

void arrival_end(struct arrival *arrival, enum outcome outcome)
{
    g_clear_pointer(&arrival->intake, intake_free);
    if (arrival->comparison)
        g_clear_pointer(&arrival->comparison->hashing, hashing_cancel);
    if (arrival->change.op.staged) {
        begin_discarding(arrival, outcome, false);
        return;
    }
    acknowledge(arrival, outcome);
    arrival_free(arrival);
}

void arrival_landed(struct arrival *arrival)
{
    if (arrival->is_presumed && arrival->change.op.error == -ESTALE && !arrival->withdrawn) {
        strangers_expect(arrival->slave->inflow->steward);
        arrival->was_refuted = true;
        judge_anew(arrival);
        return;
    }
    if (arrival->change.op.error || !arrival->vacates || arrival->has_landed ||
        arrival->withdrawn) {
        arrival_end(arrival, arrival->step == STEP_ADOPT ? OUTCOME_ADOPTED : OUTCOME_LANDED);
        return;
    }
    arrival->has_landed = true;
    judge_anew(arrival);
}

void arrival_withdraw(struct arrival *arrival)
{
    arrival->withdrawn = true;
    /* Its key may be about to be another member's. */
    if (arrival->stage == ARRIVAL_LANDING && arrival->slave->inflow->doubts)
        arrival->change.op.is_recalled = true;
    /* To copy a large file takes long. */
    if (arrival->stage == ARRIVAL_JUDGING && arrival->offer.move.is_copy)
        arrival->change.op.is_recalled = true;
    if (arrival->stage == ARRIVAL_WAITING || arrival->stage == ARRIVAL_QUERYING ||
        arrival->stage == ARRIVAL_COMPARING ||
        (arrival->stage == ARRIVAL_RECEIVING && !intake_is_busy(arrival->intake)))
        arrival_end(arrival, OUTCOME_WITHDRAWN);
}
