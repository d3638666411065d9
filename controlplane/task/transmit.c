#include "controlplane/task/transmit.h"

#include "controlplane/task/share.h"

enum {
    /* Their weight is known only once they are filled, so this bounds how far the window is passed.
     */
    OFFER_PARCELS_MAX = 8,
    /* The first offer's xattrs fit in what a batch's table leaves of its message. */
    OFFER_TABLE_MAX = CHUNK_PAYLOAD - XATTRS_MAX - 2 * KEY_MAX,
};

static struct share *share_of(const struct target *target)
{
    return target->steward->outflow->share;
}

static void send_chunks(struct target *target, const struct parcel *parcel)
{
    for (size_t i = 0; i < parcel->chunk_count; i++)
        exchange_send(&target->exchange, parcel->chunks[i]);
}

/* Backward, so that what did not fit goes back in line in order. */
static void send_offers(struct target *target, const struct parcel *parcel)
{
    target->offer_parcels--;
    send_chunks(target, parcel);
    for (size_t i = parcel->entry_count; i-- > 0;) {
        const struct parcel_entry *entry = &parcel->entries[i];
        struct flight *flight = flights_find(&target->flights, entry->record.number);

        if (i >= parcel->described) {
            flight_set_stage(flight, FLIGHT_UNOFFERED);
        } else if (entry->error) {
            target_fail_flight(flight, entry->error);
        } else {
            flight_set_stage(flight, FLIGHT_OFFERED);
            flight->sparse = entry->sparse;
            flight->weight = entry->weight;
            target->flights.weight += entry->weight;
        }
    }
}

static void read_on_from(struct flight *flight, uint64_t offset)
{
    flight->unread = offset;
    if (offset >= item_bytes(&flight->record.item))
        flight_set_stage(flight, FLIGHT_SENDING);
}

static void send_content(struct target *target, const struct parcel *parcel)
{
    struct flight *flight = flights_find(&target->flights, parcel->address.number);

    /* Either end may have given up on the file since. */
    if (!flight || (flight->stage != FLIGHT_PULLED && flight->stage != FLIGHT_SENDING))
        return;
    if (parcel->error) {
        target_fail_flight(flight, parcel->error);
        return;
    }
    send_chunks(target, parcel);
    flight_sent_to(flight, parcel->end);
    if (flight->end_unknown) {
        flight->end_unknown = false;
        read_on_from(flight, parcel->end);
    }
}

static void send_ready(struct target *target)
{
    struct parcel *parcel;

    while ((parcel = g_queue_peek_head(&target->parcels)) && parcel->ready) {
        g_queue_pop_head(&target->parcels);
        target->parcel_cost -= parcel->cost;
        if (parcel->address.offset == PARCEL_OF_OFFERS)
            send_offers(target, parcel);
        else
            send_content(target, parcel);
        parcel_unref(parcel);
    }
}

/* A retry is a fresh try, so it takes nothing that was read for another. */
static struct parcel *find_shared(const struct flight *flight, uint64_t offset)
{
    if (flight->is_retry)
        return NULL;
    return share_find(share_of(flight->target), flight->record.number, offset);
}

/* Gives the parcel back, or NULL if the target is to pause for others. */
static struct parcel *begin_parcel(const struct flight *first, struct parcel *parcel)
{
    struct target *target = first->target;

    if (!first->is_retry && !share_offer(share_of(target), parcel, target)) {
        parcel_unref(parcel);
        return NULL;
    }
    parcel_fill(parcel, target->task->workers);
    return parcel;
}

static struct parcel *join_parcel(struct target *target, struct parcel *parcel)
{
    target->missed = 0;
    return parcel_ref(parcel);
}

static bool offers_same_flights(const struct parcel *parcel, const struct flight *first)
{
    const GList *link = &first->in_stage;

    for (size_t i = 0; i < parcel->entry_count; i++, link = link->next) {
        const struct flight *flight = link ? link->data : NULL;

        if (!flight || flight->record.number != parcel->entries[i].record.number)
            return false;
    }
    return parcel->push == first->target->push;
}

/* A batch ends where a shared one begins, so that targets fall into step. */
static size_t count_batch(const struct flight *first, bool push)
{
    size_t count = 0;
    size_t size = MESSAGE_TRAILER;
    size_t table_size = 0;

    for (const GList *link = &first->in_stage; link && count < PARCEL_OFFERS_MAX;
         link = link->next) {
        const struct flight *flight = link->data;

        size += parcel_offer_size(flight, push);
        table_size += parcel_offer_size(flight, false);
        if (count > 0 &&
            (size > CHUNK_CAPACITY || table_size > OFFER_TABLE_MAX ||
             flight->is_retry != first->is_retry || find_shared(flight, PARCEL_OF_OFFERS)))
            break;
        count++;
    }
    return count;
}

static bool can_offer(const struct target *target)
{
    return target->flights.unoffered.length > 0 && target->flights.weight < OFFER_WINDOW &&
           target->offer_parcels < OFFER_PARCELS_MAX;
}

static struct parcel *next_offers(struct target *target)
{
    if (!can_offer(target))
        return NULL;

    const struct flight *first = g_queue_peek_head(&target->flights.unoffered);
    struct parcel *parcel = find_shared(first, PARCEL_OF_OFFERS);
    /* What failed before is likely to fail again, so its content waits to be asked for. */
    bool push = target->push && !first->is_retry;

    if (parcel && offers_same_flights(parcel, first))
        parcel = join_parcel(target, parcel);
    else
        parcel = begin_parcel(first, parcel_of_offers(first, count_batch(first, push), push));
    if (!parcel)
        return NULL;
    target->offer_parcels++;
    for (size_t i = 0; i < parcel->entry_count; i++)
        flight_set_stage(g_queue_peek_head(&target->flights.unoffered), FLIGHT_DESCRIBING);
    return parcel;
}

static struct flight *next_to_read(const struct target *target)
{
    for (const GList *link = target->flights.pulled.head; link; link = link->next) {
        struct flight *flight = link->data;

        if (!flight->end_unknown)
            return flight;
    }
    return NULL;
}

static struct parcel *next_content(struct target *target, size_t room)
{
    struct flight *flight = next_to_read(target);

    if (!flight)
        return NULL;

    struct parcel *parcel = find_shared(flight, flight->unread);
    size_t pieces = MIN(room / CHUNK_CAPACITY, PARCEL_PIECES_MAX);

    if (parcel && parcel->sparse == flight->sparse)
        parcel = join_parcel(target, parcel);
    else
        parcel = begin_parcel(flight, parcel_of_content(flight, pieces));
    if (!parcel)
        return NULL;
    flight->end_unknown = flight->sparse;
    read_on_from(flight, flight->sparse ? flight->unread + 1 : parcel->planned_end);
    return parcel;
}

static bool queue_parcel(struct target *target, size_t room)
{
    struct parcel *parcel = target->content_next ? next_content(target, room) : NULL;

    if (!parcel)
        parcel = next_offers(target);
    if (!parcel && !target->content_next)
        parcel = next_content(target, room);
    if (!parcel)
        return false;
    target->content_next = parcel->address.offset == PARCEL_OF_OFFERS;
    target->parcel_cost += parcel->cost;
    g_queue_push_tail(&target->parcels, parcel);
    share_taken(share_of(target), parcel);
    return true;
}

static void add_flight(void *context, const char *key, const struct record *record)
{
    flight_add(context, key, record, false);
}

static void refill(struct target *target)
{
    const GQueue *unoffered = &target->flights.unoffered;

    if (unoffered->length < PARCEL_OFFERS_MAX &&
        subtask_take(&target->history, PARCEL_OFFERS_MAX, add_flight, target) &&
        unoffered->length < PARCEL_OFFERS_MAX)
        target_wake(target);
}

/* A job for each piece would cost more in wake-ups than a fuller window gains. */
static size_t usable_room(const struct target *target)
{
    size_t room = stream_room(target->exchange.stream);
    size_t least = (size_t)CHUNK_CAPACITY * (target->parcel_cost > 0 ? PARCEL_PIECES_MAX : 1);

    return room >= target->parcel_cost + least ? room - target->parcel_cost : 0;
}

void transmit(struct target *target)
{
    size_t room;

    send_ready(target);
    if (target->steward->health.state != STORE_READY)
        return;
    refill(target);
    while ((room = usable_room(target)) > 0) {
        if (!queue_parcel(target, room))
            return;
        send_ready(target);
        refill(target);
    }
    /* A parcel that is being filled wakes the target by itself. */
    if (target->parcel_cost == 0 && (can_offer(target) || next_to_read(target)))
        stream_want_room(target->exchange.stream, (size_t)CHUNK_CAPACITY * PARCEL_PIECES_MAX);
}

void transmit_cancel(struct target *target)
{
    g_queue_clear_full(&target->parcels, (GDestroyNotify)parcel_unref);
    target->parcel_cost = 0;
    target->offer_parcels = 0;
}
