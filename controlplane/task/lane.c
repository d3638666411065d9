#include "controlplane/task/lane.h"

#include "controlplane/steward/health.h"
#include "controlplane/steward/holding.h"
#include "controlplane/task/barrier.h"
#include "controlplane/task/handover.h"
#include "controlplane/task/patcher.h"
#include "controlplane/task/settle.h"
#include "controlplane/task/stock.h"
#include "controlplane/task/transmit.h"

#define OPEN_PAUSE_SHORTEST MILLISECONDS(20)
#define OPEN_PAUSE_LONGEST SECONDS(2)
/* Nobody says when a term that has ended is renewed. */
#define TERM_PAUSE MILLISECONDS(100)

enum {
    /* A slave may ask faster than a limit lets it be answered. It asks again after its next scan.
     */
    DENIALS_WAITING_MAX = 1024 * 1024
};

static struct lane *lane_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct lane, exchange);
}

void lane_wake(struct lane *lane)
{
    timer_start(&lane->pump, 0);
}

bool lane_carries(const struct lane *lane, const char *key, const struct record *record)
{
    return target_lane_for(lane->target, record) == lane->kind &&
           target_carries(lane->target, key, record);
}

static void declare_cursor(struct lane *lane)
{
    lane->has_settled = false;
    lane->told_whole = target_is_whole(lane->target);
    /* A cluster's member speaks only for its own ranges, so a peer goes by their titles. */
    bool is_whole = lane->told_whole && !(lane->target->stock && lane->target->peer);

    exchange_note(&lane->exchange,
                  &(struct note){NOTE_CURSOR, lane->subtask.cursor, .is_whole = is_whole,
                                 .origin = lane->steward->catalog->origin});
}

/* Passing over the other lane's records is no news to the slave. */
static void advance_cursor(struct lane *lane)
{
    const struct flight *oldest = g_queue_peek_head(&lane->flights.in_order);
    uint64_t cursor = (oldest ? oldest->record.number : lane->subtask.next) - 1;

    bool has_news = subtask_set_cursor(&lane->subtask, cursor) && lane->has_settled;

    if (has_news || (!lane->told_whole && target_is_whole(lane->target)))
        declare_cursor(lane);
}

/* Until its first scan ends, a writable store mints as live whatever old key it is offered. */
static void bound_live_adoptions(struct lane *lane)
{
    const struct catalog *catalog = lane->steward->catalog;

    if (lane->kind == LANE_LIVE && catalog->totals.scanned)
        lane->likely_there_to = MIN(lane->likely_there_to, catalog->totals.head);
}

static void pump(void *context)
{
    struct lane *lane = context;

    if (lane->state == LANE_OPEN && !steward_may_send(lane->steward)) {
        timer_start(&lane->pump, TERM_PAUSE);
    } else if (lane->state == LANE_OPEN) {
        bound_live_adoptions(lane);
        handovers_tend(lane);
        transmit(lane);
        advance_cursor(lane);
        if (lane->subtask.cursor == lane->steward->catalog->totals.head)
            lane->missed = 0;
    }
    target_advance(lane->target);
}

static void close_exchange(struct lane *lane)
{
    exchange_close(&lane->exchange, NULL);
    lane->state = LANE_CLOSED;
    transmit_cancel(lane);
    retry_cancel(lane->target);
    if (lane->kind == LANE_HISTORY)
        stock_lose_lane(lane->target->stock);
    flights_empty(&lane->flights);
}

void lane_close(struct lane *lane)
{
    timer_stop(&lane->opener);
    close_exchange(lane);
    subtask_rewind(&lane->subtask);
}

static void open_exchange(void *context)
{
    struct lane *lane = context;
    const struct target *target = lane->target;
    bool is_live = lane->kind == LANE_LIVE;

    lane_close(lane);
    lane->state = LANE_OPENING;
    exchange_open(&lane->exchange, target->peer,
                  &(struct greeting){lane->subtask.route, target->task->worker_count, is_live,
                                     target->task->deletes, target->store, PURPOSE_OFFERS,
                                     lane->steward->store->is_flat});
    stream_join_task(lane->exchange.stream, target->task->id);
}

void lane_open_soon(struct lane *lane)
{
    lane->open_pause = 0;
    if (lane->state == LANE_CLOSED && !lane->target->task->paused)
        timer_start(&lane->opener, 0);
}

static void exchange_ended(struct exchange *exchange, bool refused, const char *reason)
{
    struct lane *lane = lane_of(exchange);

    lane_close(lane);
    target_note_closed(lane->target, refused, reason);
    timer_start(&lane->opener,
                back_off(&lane->open_pause, OPEN_PAUSE_SHORTEST, OPEN_PAUSE_LONGEST));
    lane_wake(lane);
}

enum push lane_push_at(const struct lane *lane, uint64_t number)
{
    return number <= lane->likely_there_to && lane->push == PUSH_CONTENT ? PUSH_SUM : lane->push;
}

/* After an appliance is replaced, at either end. A cluster's member surveys the target instead. */
static void foresee_adoptions(struct lane *lane, const struct note *welcome, uint64_t shared)
{
    bool was_filled_by_another = welcome->number > 0 && welcome->positions->count == 0;

    if (lane->steward->holding)
        return;
    if (was_filled_by_another && (lane->kind == LANE_HISTORY || lane->steward->inflow))
        lane->likely_there_to = UINT64_MAX;
    else if (shared < lane->subtask.cursor)
        lane->likely_there_to = MAX(lane->likely_there_to, lane->subtask.cursor);
    lane->unlikely_landings = 0;
}

/* A backup can bring back keys that the slave has forgotten since. Such a slave names no origin. */
static uint64_t shared_position(struct catalog *catalog, const struct note *welcome)
{
    const struct positions *positions = welcome->positions;
    uint64_t shared = cursor_shared_with(catalog, positions);
    bool was_rolled_back = positions->count > 0 && shared < positions->list[0].number;

    return was_rolled_back && origin_equal(&welcome->origin, &(struct origin){0}) ? 0 : shared;
}

/* Either end may have been restored from a backup, so neither's word is enough. */
static void resume(struct lane *lane, const struct note *welcome)
{
    uint64_t shared = shared_position(lane->steward->catalog, welcome);

    foresee_adoptions(lane, welcome, shared);
    subtask_set_cursor(&lane->subtask, MIN(lane->subtask.cursor, shared));
    subtask_rewind(&lane->subtask);
    lane->state = LANE_OPEN;
    lane->slave_origin = welcome->origin;
    lane->told_whole = false;
    lane->push = PUSH_CONTENT;
    lane->needless_pushes = 0;
    lane->missed = 0;
    target_note_open(lane->target);
}

uint64_t lane_confirm(struct lane *lane)
{
    uint64_t ticket = ++lane->confirmations.begun;

    declare_cursor(lane);
    exchange_note(&lane->exchange, &(struct note){.kind = NOTE_CONFIRM, .number = ticket});
    return ticket;
}

static void withdraw(struct flight *flight)
{
    flight_set_stage(flight, FLIGHT_WITHDRAWN);
    exchange_note(&flight->lane->exchange,
                  &(struct note){NOTE_WITHDRAW, flight->record.number,
                                 .is_outdated = flight_is_outdated(flight)});
}

void lane_fail_flight(struct flight *flight, int error)
{
    health_note_error(flight->lane->steward, error);
    flight->error = error;
    if (flight->stage == FLIGHT_DESCRIBING)
        settle_failed(flight);
    else
        withdraw(flight);
}

static void answer_query(struct flight *flight)
{
    struct lineage lineage;

    flight->lane->target->queries++;
    if (!settle_is_current(flight)) {
        withdraw(flight);
        return;
    }
    catalog_lineage(flight->lane->steward->catalog, flight->key, &flight->record, &lineage);
    exchange_note(&flight->lane->exchange,
                  &(struct note){NOTE_LINEAGE, flight->record.number, .lineage = &lineage});
}

static void send_digest(void *context, const struct digest *digest, int error)
{
    struct flight *flight = context;

    flight->hashing = NULL;
    if (error) {
        lane_fail_flight(flight, error);
        return;
    }
    flight->lane->steward->read_bytes +=
        item_bytes(&flight->record.item) / (flight->hashes_head ? HEAD_DIVISOR : 1);
    exchange_note(&flight->lane->exchange,
                  &(struct note){NOTE_DIGEST, flight->record.number, .digest = digest});
}

/* A slave is served only what it was offered, and one request at a time. */
static bool receive_request(struct flight *flight, const struct note *note)
{
    /* A slave starts over if a change of its own crossed the content. */
    if (flight->stage == FLIGHT_SENDING && flight->sent == item_bytes(&flight->record.item)) {
        flight_set_stage(flight, FLIGHT_OFFERED);
        flight_sent_to(flight, 0);
        flight->unread = flight->sum = flight->base.kept = 0;
    }
    if (flight->stage != FLIGHT_OFFERED || flight->hashing)
        return false;
    if (note->kind == NOTE_QUERY) {
        answer_query(flight);
        return true;
    }
    if (item_bytes(&flight->record.item) == 0)
        return false;
    if (note->kind == NOTE_WANT_DIGEST) {
        flight->hashes_head = note->wanted.is_of_head;
        flight->hashing = hashing_start(flight->lane->steward, flight->key, &flight->record.item,
                                        &note->wanted, send_digest, flight);
    } else if (note->kind == NOTE_WANT_CONTENT) {
        return flight_pull(flight, note);
    } else {
        return false;
    }
    return true;
}

static bool receive_note(struct exchange *exchange, const struct note *note)
{
    struct lane *lane = lane_of(exchange);

    lane_wake(lane);
    if ((note->kind == NOTE_WELCOME) != (lane->state == LANE_OPENING))
        return false;
    if (note->kind == NOTE_WELCOME) {
        resume(lane, note);
        return true;
    }
    if (note->kind == NOTE_WANT_OFFER) {
        if (!target_offer_again(lane->target, note->key) &&
            exchange_overdraft(exchange) < DENIALS_WAITING_MAX)
            exchange_note(exchange, &(struct note){NOTE_NO_OFFER, .key = note->key});
        return lane->kind == LANE_HISTORY;
    }
    if (note->kind == NOTE_IN_STOCK || note->kind == NOTE_STOCK_ENDS ||
        note->kind == NOTE_STOCK_STALE)
        return lane->kind == LANE_HISTORY && stock_hear(lane->target->stock, note);
    if (note->kind == NOTE_REPORT) {
        lane->target->report = *note->report;
        lane->confirmations.ended = MAX(lane->confirmations.ended, note->number);
        return note->number <= lane->confirmations.begun;
    }

    struct flight *flight = flights_find(&lane->flights, note->number);

    if (!flight || flight->stage < FLIGHT_OFFERED)
        return false;
    if (note->kind == NOTE_SUMS)
        return patcher_hear_sums(flight, note);
    if (note->kind == NOTE_WANT_AGAIN)
        return transmit_again(flight, note);
    if (note->kind != NOTE_ACKNOWLEDGE)
        return receive_request(flight, note);
    settle(flight, note);
    return true;
}

static void has_room(struct exchange *exchange)
{
    lane_wake(lane_of(exchange));
}

static const struct exchange_handlers handlers = {
    .note = receive_note,
    .room = has_room,
    .ended = exchange_ended,
};

void lane_init(struct lane *lane, struct target *target, enum lane_kind kind)
{
    struct steward *steward = target->steward;

    *lane = (struct lane){steward, target, kind, .push = PUSH_CONTENT};
    exchange_init(&lane->exchange, steward, &handlers);
    timer_init(&lane->opener, steward->loop, open_exchange, lane);
    timer_init(&lane->pump, steward->loop, pump, lane);
    flights_init(&lane->flights);
    subtask_open(&lane->subtask, steward, lane, target_lane_route(target, kind));
    lane_open_soon(lane);
}

void lane_clear(struct lane *lane)
{
    close_exchange(lane);
    flights_clear(&lane->flights);
    subtask_close(&lane->subtask);
    timer_stop(&lane->pump);
    timer_stop(&lane->opener);
}
