#include "controlplane/task/target.h"

#include "controlplane/base/log.h"
#include "controlplane/steward/health.h"
#include "controlplane/task/barrier.h"
#include "controlplane/task/transmit.h"

#define OPEN_PAUSE_SHORTEST MILLISECONDS(20)
#define OPEN_PAUSE_LONGEST SECONDS(2)

/* After this many small files in a row that the slave had already, content is no longer pushed. */
enum {
    NEEDLESS_PUSHES_MAX = 32
};

static struct target *target_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct target, exchange);
}

void target_wake(struct target *target)
{
    timer_start(&target->pump, 0);
}

bool target_is_drained(const struct target *target)
{
    return target->history.cursor == target->steward->catalog->totals.head &&
           target->flights.retries == 0;
}

static void advance_cursor(struct target *target)
{
    const struct flight *oldest = g_queue_peek_head(&target->flights.in_order);
    uint64_t cursor = (oldest ? oldest->record.number : target->history.next) - 1;

    if (subtask_set_cursor(&target->history, cursor)) {
        exchange_note(
            &target->exchange,
            &(struct note){NOTE_CURSOR, cursor, .origin = target->steward->catalog->origin});
    }
}

static void pump(void *context)
{
    struct target *target = context;

    if (target->state == TARGET_OPEN) {
        transmit(target);
        retry_advance(target);
        advance_cursor(target);
        if (target_is_drained(target))
            target->missed = 0;
    }
    barriers_wake(target->steward->outflow);
}

static void close_exchange(struct target *target)
{
    exchange_close(&target->exchange, NULL);
    target->state = TARGET_CLOSED;
    transmit_cancel(target);
    retry_cancel(target);
    flights_empty(&target->flights);
}

static void open_exchange(void *context)
{
    struct target *target = context;

    close_exchange(target);
    subtask_rewind(&target->history);
    target->state = TARGET_OPENING;
    exchange_open(&target->exchange, target->peer,
                  &(struct greeting){target->route, target->task->worker_count, target->store});
}

void target_open_soon(struct target *target)
{
    target->open_pause = 0;
    if (target->state == TARGET_CLOSED)
        timer_start(&target->opener, 0);
}

void target_reopen(struct target *target)
{
    close_exchange(target);
    target_open_soon(target);
}

static void exchange_ended(struct exchange *exchange, bool refused, const char *reason)
{
    struct target *target = target_of(exchange);

    if (refused && g_strcmp0(reason, target->reason) != 0)
        log_warning("task %s: %s: %s", target->task->name, target->name, reason);
    close_exchange(target);
    subtask_rewind(&target->history);
    g_free(target->reason);
    target->reason = g_strdup(reason);
    target->refused = refused;
    target->refusals += refused;
    timer_start(&target->opener,
                back_off(&target->open_pause, OPEN_PAUSE_SHORTEST, OPEN_PAUSE_LONGEST));
    target_wake(target);
}

/* Either end may have been restored from a backup, so neither's word is enough. */
static void resume(struct target *target, const struct positions *positions)
{
    uint64_t shared = cursor_shared_with(target->steward->catalog, positions);

    subtask_set_cursor(&target->history, MIN(target->history.cursor, shared));
    subtask_rewind(&target->history);
    target->state = TARGET_OPEN;
    target->refused = false;
    g_clear_pointer(&target->reason, g_free);
    target->push = true;
    target->needless_pushes = 0;
    target->missed = 0;
    if (target->parked.count > 0)
        retry_request(target);
}

uint64_t target_confirm(struct target *target)
{
    uint64_t ticket = ++target->confirmations.begun;

    exchange_note(&target->exchange, &(struct note){.kind = NOTE_CONFIRM, .number = ticket});
    return ticket;
}

static bool is_current(const struct flight *flight)
{
    return catalog_get(flight->target->steward->catalog, flight->key).number ==
           flight->record.number;
}

/* A flight that is no longer current needs no parking: its successor is in the oplog. */
static void park_flight(struct flight *flight, const char *target_says)
{
    g_autofree char *reason =
        flight->error ? g_strconcat("at the source: ", store_strerror(flight->error), NULL)
                      : g_strconcat("at the target: ", target_says, NULL);

    if (is_current(flight))
        retry_park(flight, reason);
    flight_abandon(flight);
}

static void withdraw(struct flight *flight)
{
    flight_set_stage(flight, FLIGHT_WITHDRAWN);
    exchange_note(&flight->target->exchange,
                  &(struct note){.kind = NOTE_WITHDRAW, .number = flight->record.number});
}

void target_fail_flight(struct flight *flight, int error)
{
    health_note_error(flight->target->steward, error);
    flight->error = error;
    if (flight->stage == FLIGHT_DESCRIBING)
        park_flight(flight, NULL);
    else
        withdraw(flight);
}

static void learn_whether_to_push(struct target *target, enum outcome outcome)
{
    target->needless_pushes = outcome == OUTCOME_LANDED ? 0 : target->needless_pushes + 1;
    target->push = target->needless_pushes < NEEDLESS_PUSHES_MAX;
}

/*
 * A key that landed late is logged again. The cursor passed its old place without it, so a target
 * that is restored to that time would never be offered it.
 */
static void unpark(const struct flight *flight)
{
    struct steward *steward = flight->target->steward;

    if (flight->target->parked.count == 0)
        return;

    struct record current = catalog_get(steward->catalog, flight->key);
    struct record again = current;

    if (current.number != flight->record.number)
        return;
    key_set_remove(&flight->target->parked, flight->key);
    if (flight->is_retry) {
        catalog_log(steward->catalog, flight->key, &current, &again, NULL);
        steward_sync_oplog(steward);
    }
}

static void settle(struct flight *flight, const struct note *note)
{
    struct target *target = flight->target;
    uint64_t bytes = item_bytes(&flight->record.item);

    if (note->outcome == OUTCOME_FAILED || note->outcome == OUTCOME_WITHDRAWN) {
        park_flight(flight, note->reason);
        return;
    }
    if (note->outcome == OUTCOME_NEWER_AND_DIFFERENT) {
        key_set_add(&target->superseded,
                    &(struct key_set_member){flight->key, loop_wall_clock_seconds(), bytes,
                                             "the target holds a newer version"});
    } else {
        key_set_remove(&target->superseded, flight->key);
    }
    if (bytes > 0 && parcel_pushes(&flight->record))
        learn_whether_to_push(target, note->outcome);
    unpark(flight);
    target->done_keys += key_tally(flight->key);
    target->open_pause = 0;
    flight_sent_to(flight, bytes);
    flight_free(flight);
}

static void answer_query(struct flight *flight)
{
    struct lineage lineage;

    if (!is_current(flight)) {
        withdraw(flight);
        return;
    }
    catalog_lineage(flight->target->steward->catalog, flight->key, &flight->record, &lineage);
    exchange_note(&flight->target->exchange,
                  &(struct note){NOTE_LINEAGE, flight->record.number, .lineage = &lineage});
}

static void send_digest(void *context, const struct digest *digest, int error)
{
    struct flight *flight = context;

    flight->hashing = NULL;
    if (error) {
        target_fail_flight(flight, error);
        return;
    }
    flight->target->steward->read_bytes += item_bytes(&flight->record.item);
    exchange_note(&flight->target->exchange,
                  &(struct note){NOTE_DIGEST, flight->record.number, .digest = digest});
}

/* A slave is served only what it was offered, and one request at a time. */
static bool receive_request(struct flight *flight, const struct note *note)
{
    if (flight->stage != FLIGHT_OFFERED || flight->hashing)
        return false;
    if (note->kind == NOTE_QUERY) {
        answer_query(flight);
        return true;
    }
    if (item_bytes(&flight->record.item) == 0)
        return false;
    if (note->kind == NOTE_WANT_DIGEST) {
        flight->hashing = hashing_start(flight->target->steward, flight->key, &flight->record.item,
                                        send_digest, flight);
    } else if (note->kind == NOTE_WANT_CONTENT) {
        flight_set_stage(flight, FLIGHT_PULLED);
    } else {
        return false;
    }
    return true;
}

static bool receive_note(struct exchange *exchange, const struct note *note)
{
    struct target *target = target_of(exchange);

    target_wake(target);
    if ((note->kind == NOTE_WELCOME) != (target->state == TARGET_OPENING))
        return false;
    if (note->kind == NOTE_WELCOME) {
        resume(target, note->positions);
        return true;
    }
    if (note->kind == NOTE_REPORT) {
        target->report = *note->report;
        target->confirmations.ended = MAX(target->confirmations.ended, note->number);
        return note->number <= target->confirmations.begun;
    }

    struct flight *flight = flights_find(&target->flights, note->number);

    if (!flight || flight->stage < FLIGHT_OFFERED)
        return false;
    if (note->kind != NOTE_ACKNOWLEDGE)
        return receive_request(flight, note);
    settle(flight, note);
    return true;
}

static void has_room(struct exchange *exchange)
{
    target_wake(target_of(exchange));
}

static const struct exchange_handlers handlers = {
    .note = receive_note,
    .room = has_room,
    .ended = exchange_ended,
};

struct target *target_new(struct steward *steward, struct task *task, const char *name,
                          uint64_t route)
{
    struct target *target = g_new0(struct target, 1);

    target->steward = steward;
    target->task = task;
    target->name = g_strdup(name);
    target->route = route;
    target->push = true;

    const char *colon = strchr(target->name, ':');

    target->peer = colon ? g_strndup(target->name, (size_t)(colon - target->name)) : NULL;
    target->store = colon ? colon + 1 : target->name;
    exchange_init(&target->exchange, steward, &handlers);
    timer_init(&target->opener, steward->loop, open_exchange, target);
    timer_init(&target->pump, steward->loop, pump, target);
    subtask_open(&target->history, steward, task, route);
    flights_init(&target->flights);
    key_set_open(&target->parked, steward->catalog, TABLE_PARKED, route);
    key_set_open(&target->superseded, steward->catalog, TABLE_SUPERSEDED, route);
    retry_init(target);
    target_open_soon(target);
    return target;
}

void target_free(void *data)
{
    struct target *target = data;

    close_exchange(target);
    flights_clear(&target->flights);
    subtask_close(&target->history);
    timer_stop(&target->pump);
    timer_stop(&target->opener);
    g_free(target->reason);
    g_free(target->peer);
    g_free(target->name);
    g_free(target);
}
