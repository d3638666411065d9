#include "controlplane/task/flight.h"

#include "controlplane/catalog/names.h"
#include "controlplane/steward/holding.h"
#include "controlplane/task/patcher.h"
#include "controlplane/task/recheck.h"
#include "controlplane/task/stock.h"
#include "controlplane/task/target.h"

#include <errno.h>

void flights_init(struct flights *flights)
{
    *flights = (struct flights){.by_number = g_hash_table_new(g_int64_hash, g_int64_equal)};
}

void flight_abandon(struct flight *flight)
{
    flight_sent_to(flight, 0);
    flight_free(flight);
}

void flights_empty(struct flights *flights)
{
    g_list_free_full(g_hash_table_get_values(flights->by_number), (GDestroyNotify)flight_abandon);
    flights->tempo.fast_until = 0;
}

void flights_clear(struct flights *flights)
{
    flights_empty(flights);
    g_hash_table_unref(flights->by_number);
}

struct flight *flights_find(const struct flights *flights, uint64_t number)
{
    return g_hash_table_lookup(flights->by_number, &number);
}

/* A tombstone that is logged again comes after its directory's. */
static bool has_sent_all_beneath(struct lane *lane, const char *key, const struct record *record)
{
    uint64_t cursor = target_cursor(lane->target);

    return record->item.type != ITEM_DIRECTORY && cursor >= record->number &&
           !key_set_has_beneath(&lane->target->parked, key) &&
           !catalog_any_deleted_beneath(lane->steward->catalog, key, cursor);
}

/*
 * A crash can come between logging a rename and its old name's tombstone. A target must not take
 * that tombstone then, since this store's next version of the old name may be below it.
 */
static struct move move_of(struct catalog *catalog, const char *key, const struct record *record)
{
    struct move move = catalog_move(catalog, key);

    move.intact = record->flags & RECORD_MOVED_INTACT;
    if (!move.from || move.is_copy || !(record->flags & RECORD_OWN))
        return move;

    struct record old = catalog_get(catalog, move.from);

    if (version_compare(&old.pedigree.version, &move.tombstone.version) >= 0)
        return move;
    g_free((char *)move.from);
    return (struct move){0};
}

void flight_add(struct lane *lane, const char *key, const struct record *record, bool is_retry)
{
    if (!holding_has(lane->steward->holding, key))
        return;

    struct flights *flights = &lane->flights;
    size_t key_size = strlen(key) + 1;
    struct flight *flight = g_malloc(sizeof(*flight) + key_size);

    *flight = (struct flight){
        .lane = lane,
        .record = *record,
        .stage = FLIGHT_UNOFFERED,
        .is_retry = is_retry,
        .is_withheld = stock_may_have(lane->target->stock, key, record),
        .in_order.data = flight,
        .in_stage.data = flight,
    };
    memcpy(flight->key, key, key_size);
    if (record_is_tombstone(record))
        flight->record.item.type = ITEM_ABSENT;
    flight->is_final = is_retry && has_sent_all_beneath(lane, key, &flight->record);
    if (record->flags & RECORD_MOVED)
        flight->move = move_of(lane->steward->catalog, key, record);
    g_hash_table_insert(flights->by_number, &flight->record.number, flight);
    g_queue_push_tail_link(&flights->unoffered, &flight->in_stage);
    if (is_retry) {
        flights->retries++;
    } else {
        g_queue_push_tail_link(&flights->in_order, &flight->in_order);
        flights->keys += key_tally(key);
        flights->unsent_bytes += item_bytes(&flight->record.item);
    }
}

/* Requests come nearly in order, so the place is near the tail. */
static void insert_by_number(GQueue *queue, struct flight *flight)
{
    GList *before = queue->tail;

    while (before && ((struct flight *)before->data)->record.number > flight->record.number)
        before = before->prev;
    g_queue_insert_after_link(queue, before, &flight->in_stage);
}

void flight_set_stage(struct flight *flight, enum flight_stage stage)
{
    struct flights *flights = &flight->lane->flights;

    if (flight->stage == FLIGHT_UNOFFERED)
        g_queue_unlink(&flights->unoffered, &flight->in_stage);
    else if (flight->stage == FLIGHT_PULLED)
        g_queue_unlink(&flights->pulled, &flight->in_stage);
    if (stage != FLIGHT_PULLED)
        patcher_stop(flight);
    flight->stage = stage;
    if (stage == FLIGHT_UNOFFERED)
        g_queue_push_head_link(&flights->unoffered, &flight->in_stage);
    else if (stage == FLIGHT_PULLED)
        insert_by_number(&flights->pulled, flight);
}

bool flight_pull(struct flight *flight, const struct note *want)
{
    const struct checkpoint *held = &want->held;

    if (held->offset >= item_bytes(&flight->record.item))
        return false;
    g_clear_pointer(&flight->recheck, recheck_cancel);
    patcher_stop(flight);
    flight->base = want->base;
    flight->end_unknown = false;
    flight->unread = held->offset;
    flight->sum = held->sum;
    flight->is_unproven = held->is_unproven;
    flight_sent_to(flight, held->offset);
    flight_set_stage(flight, FLIGHT_PULLED);
    return true;
}

bool flight_is_outdated(const struct flight *flight)
{
    return flight->error == 0 || flight->error == -ESTALE;
}

void flight_sent_to(struct flight *flight, uint64_t offset)
{
    if (!flight->is_retry)
        flight->lane->flights.unsent_bytes -= offset - flight->sent;
    flight->lane->target->done_bytes += offset - flight->sent;
    flight->sent = offset;
}

void flight_free(struct flight *flight)
{
    struct flights *flights = &flight->lane->flights;

    flight_set_stage(flight, FLIGHT_WITHDRAWN);
    g_clear_pointer(&flight->hashing, hashing_cancel);
    g_clear_pointer(&flight->recheck, recheck_cancel);
    g_free((char *)flight->move.from);
    g_hash_table_remove(flights->by_number, &flight->record.number);
    flights->weight -= flight->weight;
    if (flight->is_retry) {
        flights->retries--;
    } else {
        g_queue_unlink(&flights->in_order, &flight->in_order);
        flights->keys -= key_tally(flight->key);
        flights->unsent_bytes -= item_bytes(&flight->record.item) - flight->sent;
    }
    g_free(flight);
}
