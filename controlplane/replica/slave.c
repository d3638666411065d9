#include "controlplane/replica/slave.h"

#include "controlplane/overwrite/patch.h"
#include "controlplane/replica/arrival.h"
#include "controlplane/replica/burden.h"
#include "controlplane/replica/intake.h"
#include "controlplane/replica/inventory.h"
#include "controlplane/replica/judge.h"
#include "controlplane/replica/patrol.h"
#include "controlplane/replica/signer.h"
#include "controlplane/steward/health.h"

#include <unistd.h>

static struct slave *slave_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct slave, exchange);
}

struct slave *slave_ref(struct slave *slave)
{
    slave->references++;
    return slave;
}

void slave_unref(struct slave *slave)
{
    if (--slave->references > 0)
        return;
    g_queue_remove(&slave->inflow->all_slaves, slave);
    g_hash_table_unref(slave->arrivals);
    g_free(slave->asking.after);
    g_free(slave->sender);
    g_free(slave);
}

void slave_withdraw(struct slave *slave, const GArray *numbers)
{
    for (guint i = 0; i < numbers->len; i++) {
        struct arrival *arrival =
            g_hash_table_lookup(slave->arrivals, &g_array_index(numbers, uint64_t, i));

        if (arrival)
            arrival_withdraw(arrival);
    }
}

void slave_close(struct slave *slave, const char *refusal)
{
    g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(uint64_t));
    GHashTableIter arrivals;
    void *number;

    exchange_close(&slave->exchange, refusal);
    g_queue_remove(&slave->inflow->slaves, slave);
    inventory_cancel(slave);
    g_hash_table_iter_init(&arrivals, slave->arrivals);
    while (g_hash_table_iter_next(&arrivals, &number, NULL))
        g_array_append_vals(numbers, number, 1);
    slave_withdraw(slave, numbers);
    slave_unref(slave);
}

void slave_report(struct slave *slave, uint64_t confirmation)
{
    const struct catalog_totals *totals = &slave->inflow->steward->catalog->totals;
    struct replica_report report = {.conflicts = totals->conflicts};

    memcpy(report.dropped, totals->dropped, sizeof(report.dropped));
    if (slave->welcomed)
        exchange_note(&slave->exchange,
                      &(struct note){NOTE_REPORT, confirmation, .report = &report});
}

/* Masters do not offer a store its own versions, so one that may have forgotten some names none. */
static void welcome(struct slave *slave)
{
    bool has_keys = slave->inflow->steward->catalog->totals.keys > 0;
    struct note note = {NOTE_WELCOME, has_keys, .positions = &slave->positions};

    if (!slave->inflow->mending.has_forgotten)
        note.origin = slave->inflow->steward->catalog->origin;
    slave->welcomed = true;
    slave->check_ticket = 0;
    exchange_note(&slave->exchange, &note);
    slave_report(slave, 0);
    mend_begin_asking(slave);
}

/* A `wait` covers the mending of what a requested scan finds. */
void slave_answer_if_ready(struct slave *slave)
{
    const struct steward *steward = slave->inflow->steward;
    bool served = rounds_served(&steward->health.checks, slave->check_ticket);

    if (steward->health.state == STORE_MISSING && (slave->welcomed || served)) {
        g_autofree char *refusal = g_strconcat(steward->health.is_outage ? EXCHANGE_OUTAGE : "",
                                               steward->health.reason, NULL);

        slave_close(slave, refusal);
    } else if (slave->check_ticket != 0 && served && !slave->welcomed) {
        welcome(slave);
    } else if (slave->check_ticket != 0 && served && !patrol_is_awaited(steward->patrol) &&
               mend_has_asked(slave)) {
        slave->check_ticket = 0;
        slave_report(slave, slave->confirmation);
    }
}

static void note_heard(const struct slave *slave, bool is_whole)
{
    struct catalog *catalog = slave->inflow->steward->catalog;
    uint64_t now = loop_wall_clock_seconds();

    catalog->totals_changed |= catalog->totals.last_heard != now || is_whole;
    catalog->totals.last_heard = now;
    catalog->totals.whole |= is_whole;
}

static bool takes_content(const struct arrival *arrival)
{
    return arrival && !arrival->withdrawn && arrival->stage != ARRIVAL_ENDING;
}

/* A note about an offer that has been answered since is no fault: the two crossed. */
static bool receive_note(struct exchange *exchange, const struct note *note)
{
    struct slave *slave = slave_of(exchange);
    struct steward *steward = exchange->steward;
    struct arrival *arrival = g_hash_table_lookup(slave->arrivals, &note->number);

    if (!slave->welcomed)
        return false;
    note_heard(slave, note->kind == NOTE_CURSOR && note->is_whole);
    switch (note->kind) {
    case NOTE_CURSOR:
        positions_advance(steward->catalog, slave->sender, slave->route, &slave->positions,
                          &(struct position){note->origin, note->number});
        return true;
    case NOTE_CONFIRM:
        slave->confirmation = note->number;
        slave->check_ticket = health_check(steward);
        return true;
    case NOTE_NO_OFFER:
        mend_hear_no_offer(slave, note->key);
        return true;
    case NOTE_TITLE:
        inventory_hear_title(slave, &note->title);
        return true;
    case NOTE_WANT_STOCK:
        return inventory_begin(slave, &note->title);
    case NOTE_WANT_SCAN:
        inventory_hear_want_scan(slave, note->number != 0);
        return true;
    case NOTE_WITHDRAW:
        if (arrival) {
            arrival->is_outdated = note->is_outdated;
            arrival_withdraw(arrival);
        }
        return true;
    case NOTE_LINEAGE:
        return !arrival || judge_learn_lineage(arrival, note->lineage);
    case NOTE_DIGEST:
        return !arrival || judge_learn_digest(arrival, note->digest);
    case NOTE_WANT_SUMS:
    case NOTE_REWOUND:
        return !takes_content(arrival) || intake_hear(arrival, note);
    default:
        return false;
    }
}

static bool receive_offers(struct slave *slave, struct chunk *chunk, struct message *message)
{
    bool sound = true;

    while (sound && decoder_has_more(&message->table)) {
        struct offer offer;

        sound = offer_decode(message, &offer) && slave->weight < (size_t)2 * OFFER_WINDOW &&
                !g_hash_table_contains(slave->arrivals, &offer.number);
        if (sound)
            arrival_begin(slave, &offer);
    }
    judge_with_content(slave, chunk);
    return sound;
}

static bool decode_portion(struct message *message, uint64_t *number, struct portion *portion)
{
    struct store_piece piece;
    struct patch patch;
    bool sound;

    if (message->kind == MESSAGE_PATCH) {
        sound = patch_open(message, &patch);
        *number = patch.number;
        *portion = (struct portion){patch.offset, patch.end, .is_patch = true};
    } else {
        sound = piece_decode(message, number, &piece);
        *portion = (struct portion){piece.offset, piece.end, .is_patch = false};
    }
    return sound;
}

static bool receive_portion(struct slave *slave, struct chunk *chunk, struct message *message)
{
    struct portion portion;
    uint64_t number;
    bool sound = decode_portion(message, &number, &portion);
    struct arrival *arrival = g_hash_table_lookup(slave->arrivals, &number);

    if (sound && takes_content(arrival)) {
        if (intake_add(arrival, chunk, &portion))
            return true;
        sound = false;
    }
    exchange_consumed(&slave->exchange, chunk);
    return sound;
}

static bool receive_content(struct exchange *exchange, struct chunk *chunk, struct message *message)
{
    struct slave *slave = slave_of(exchange);
    const char *excess = message->kind == MESSAGE_PIECE ? NULL : burden_bars_message(slave);

    if (excess) {
        exchange_consumed(exchange, chunk);
        return exchange_object(exchange, excess);
    }
    if (slave->welcomed && message->kind == MESSAGE_OFFERS)
        return receive_offers(slave, chunk, message);
    if (slave->welcomed && (message->kind == MESSAGE_PIECE || message->kind == MESSAGE_PATCH))
        return receive_portion(slave, chunk, message);
    exchange_consumed(exchange, chunk);
    return false;
}

static void ended(struct exchange *exchange, bool refused, const char *reason)
{
    (void)refused;
    (void)reason;
    slave_close(slave_of(exchange), NULL);
}

static void has_room(struct exchange *exchange)
{
    mend_go_on_asking(slave_of(exchange));
    signers_go_on(slave_of(exchange));
    inventory_go_on(slave_of(exchange));
}

static const struct exchange_handlers handlers = {
    .note = receive_note,
    .room = has_room,
    .content = receive_content,
    .ended = ended,
};

/* With other rights the replica counts as another, so what it had to drop is offered again. */
static uint64_t route_with_rights(const struct steward *steward, uint64_t route)
{
    return route ^ ((uint64_t)steward->privileged << 1 | (geteuid() == 0));
}

void slave_open(struct inflow *inflow, struct stream *stream, const char *sender,
                const struct greeting *greeting)
{
    struct steward *steward = inflow->steward;
    struct slave *slave = g_new0(struct slave, 1);

    slave->inflow = inflow;
    slave->dock = &inflow->docks[greeting->live];
    slave->deletes = greeting->deletes;
    slave->is_flat = greeting->is_flat;
    slave->references = 1;
    slave->sender = g_strdup(sender);
    slave->route = route_with_rights(steward, greeting->route);
    slave->workers = greeting->workers > 0 ? greeting->workers : steward_workers(steward);
    slave->arrivals = g_hash_table_new(g_int64_hash, g_int64_equal);
    slave->check_ticket = health_check(steward);
    note_heard(slave, false);
    positions_load(steward->catalog, sender, slave->route, &slave->positions);
    g_queue_push_tail(&inflow->slaves, slave);
    g_queue_push_tail(&inflow->all_slaves, slave);
    exchange_init(&slave->exchange, steward, &handlers);
    slave->exchange.unpacks = true;
    exchange_accept(&slave->exchange, stream);
}
