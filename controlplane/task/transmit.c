#include "controlplane/task/transmit.h"

#include "controlplane/task/patcher.h"
#include "controlplane/task/recheck.h"
#include "controlplane/task/share.h"

enum {
    /* Their weight is known only once they are filled, so this bounds how far the window is passed.
     */
    OFFER_PARCELS_MAX = 8,
    /* A parcel waits for a server, so a bucket's are smaller and more by this much. */
    BUCKET_PARCEL_FACTOR = 4,
    /* Left for each object's headers and metadata, as what does not fit is fetched again. */
    OBJECT_XATTRS_USUAL = 512,
    /* The first offer's xattrs fit in what a batch's table leaves of its message. */
    OFFER_TABLE_MAX = CHUNK_PAYLOAD - XATTRS_MAX - 3 * KEY_MAX,
};

static struct share *share_of(const struct lane *lane)
{
    return lane->steward->outflow->share;
}

/* Backward, so that what did not fit goes back in line in order. */
static void send_offers(struct lane *lane, const struct parcel *parcel)
{
    lane->offer_parcels--;
    packing_send(lane, parcel);
    for (size_t i = parcel->entry_count; i-- > 0;) {
        const struct parcel_entry *entry = &parcel->entries[i];
        struct flight *flight = flights_find(&lane->flights, entry->record.number);

        if (i >= parcel->described) {
            flight->was_left_out = true;
            flight_set_stage(flight, FLIGHT_UNOFFERED);
        } else if (entry->error) {
            lane_fail_flight(flight, entry->error);
        } else {
            flight_set_stage(flight, FLIGHT_OFFERED);
            lane->target->offers++;
            flight->sparse = entry->sparse;
            flight->weight = entry->weight;
            lane->flights.weight += entry->weight;
        }
    }
}

static void read_on_from(struct flight *flight, uint64_t offset)
{
    flight->unread = offset;
    if (offset >= item_bytes(&flight->record.item))
        flight_set_stage(flight, FLIGHT_SENDING);
}

static void send_content(struct lane *lane, struct parcel *parcel)
{
    struct flight *flight = flights_find(&lane->flights, parcel->address.number);

    /* Either end may have given up on the file since. */
    if (!flight || (flight->stage != FLIGHT_PULLED && flight->stage != FLIGHT_SENDING))
        return;
    if (parcel->error) {
        lane_fail_flight(flight, parcel->error);
        return;
    }
    /* Not by the flight: pieces that were planned before it took to patches may come first. */
    if (parcel->patcher || parcel->sparse) {
        flight->end_unknown = false;
        read_on_from(flight, parcel->end);
    }
    flight->base.kept += parcel->saved_bytes;
    if (recheck_holds_back(flight, parcel))
        return;
    packing_send(lane, parcel);
    tempo_note(&lane->flights.tempo, loop_now(), parcel->read_bytes - parcel->saved_bytes,
               parcel->saved_bytes, stream_hindrance(lane->exchange.stream));
    flight_sent_to(flight, parcel->end);
}

static void send_ready(struct lane *lane)
{
    struct parcel *parcel;

    packing_begin(lane);
    while ((parcel = g_queue_peek_head(&lane->parcels)) && parcel->ready &&
           !packing_holds_back(lane, parcel)) {
        g_queue_pop_head(&lane->parcels);
        lane->parcel_cost -= parcel->cost;
        if (parcel->address.offset == PARCEL_OF_OFFERS)
            send_offers(lane, parcel);
        else
            send_content(lane, parcel);
        parcel_unref(parcel);
    }
}

/* A retry is a fresh try, so it takes nothing that was read for another. */
static struct parcel *find_shared(const struct flight *flight, uint64_t offset)
{
    if (flight->is_retry)
        return NULL;
    return share_find(share_of(flight->lane), flight->record.number, offset);
}

/* Gives the parcel back, or NULL if the target is to pause for others. */
static struct parcel *begin_parcel(const struct flight *first, struct parcel *parcel)
{
    struct lane *lane = first->lane;

    if (!first->is_retry && !share_offer(share_of(lane), parcel, lane)) {
        parcel_unref(parcel);
        return NULL;
    }
    parcel_fill(parcel, lane->target->task->workers[lane->kind]);
    return parcel;
}

static struct parcel *join_parcel(struct lane *lane, struct parcel *parcel)
{
    lane->missed = 0;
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
    return parcel->push == lane_push_at(first->lane, first->record.number);
}

static size_t parcel_factor(const struct lane *lane)
{
    return lane->steward->store->is_flat ? BUCKET_PARCEL_FACTOR : 1;
}

/*
 * A batch ends where a shared one begins, so that targets fall into step; and after what was left
 * out of another, since each target has got to another place by then.
 */
static size_t count_batch(const struct flight *first, bool push)
{
    size_t most = PARCEL_OFFERS_MAX / parcel_factor(first->lane);
    size_t for_xattrs = first->lane->steward->store->is_flat ? OBJECT_XATTRS_USUAL : 0;
    size_t count = 0;
    size_t size = MESSAGE_TRAILER;
    size_t table_size = 0;

    for (const GList *link = &first->in_stage; link && count < most; link = link->next) {
        const struct flight *flight = link->data;

        size += parcel_offer_size(flight, push) + for_xattrs;
        table_size += parcel_offer_size(flight, false);
        if (count > 0 &&
            (size > CHUNK_CAPACITY || table_size > OFFER_TABLE_MAX ||
             flight->is_retry != first->is_retry || flight->was_left_out != first->was_left_out ||
             find_shared(flight, PARCEL_OF_OFFERS)))
            break;
        count++;
    }
    return count;
}

static bool can_offer(const struct lane *lane)
{
    return lane->flights.unoffered.length > 0 && lane->flights.weight < OFFER_WINDOW &&
           lane->offer_parcels < OFFER_PARCELS_MAX * parcel_factor(lane);
}

static struct parcel *next_offers(struct lane *lane)
{
    if (!can_offer(lane))
        return NULL;

    const struct flight *first = g_queue_peek_head(&lane->flights.unoffered);
    struct parcel *parcel = find_shared(first, PARCEL_OF_OFFERS);
    /* What failed before is likely to fail again, so its content waits to be asked for. */
    enum push push = first->is_retry ? PUSH_NOTHING : lane_push_at(lane, first->record.number);

    if (parcel && offers_same_flights(parcel, first))
        parcel = join_parcel(lane, parcel);
    else
        parcel = begin_parcel(first, parcel_of_offers(first, count_batch(first, push), push));
    if (!parcel)
        return NULL;
    lane->offer_parcels++;
    for (size_t i = 0; i < parcel->entry_count; i++)
        flight_set_stage(g_queue_peek_head(&lane->flights.unoffered), FLIGHT_DESCRIBING);
    return parcel;
}

/* A delta takes turns with the files behind it, since it may leave the link nearly idle. */
static struct flight *next_to_read(const struct lane *lane)
{
    struct flight *first = NULL;

    for (const GList *link = lane->flights.pulled.head; link; link = link->next) {
        struct flight *flight = link->data;

        if (flight->end_unknown || !patcher_prepare(flight))
            continue;
        if (flight->record.number > lane->flights.last_patched)
            return flight;
        if (!first)
            first = flight;
    }
    return first;
}

static struct parcel *next_patches(struct flight *flight, size_t messages)
{
    struct lane *lane = flight->lane;
    struct parcel *parcel = parcel_of_patches(flight, messages);

    flight->end_unknown = true;
    parcel_fill(parcel, lane->target->task->workers[lane->kind]);
    return parcel;
}

static struct parcel *next_content(struct lane *lane, size_t room)
{
    struct flight *flight = next_to_read(lane);

    if (!flight)
        return NULL;

    struct parcel *parcel = find_shared(flight, flight->unread);
    size_t pieces = MIN(room / CHUNK_CAPACITY, PARCEL_PIECES_MAX);

    lane->flights.last_patched = flight->patcher ? flight->record.number : 0;
    if (flight->patcher)
        return next_patches(flight, pieces);
    if (parcel && parcel->sparse == flight->sparse)
        parcel = join_parcel(lane, parcel);
    else
        parcel = begin_parcel(flight, parcel_of_content(flight, pieces));
    if (!parcel)
        return NULL;
    flight->end_unknown = flight->sparse;
    read_on_from(flight, flight->sparse ? flight->unread + 1 : parcel->planned_end);
    return parcel;
}

static bool queue_parcel(struct lane *lane, size_t room)
{
    struct parcel *parcel = lane->content_next ? next_content(lane, room) : NULL;

    if (!parcel)
        parcel = next_offers(lane);
    if (!parcel && !lane->content_next)
        parcel = next_content(lane, room);
    if (!parcel)
        return false;
    lane->content_next = parcel->address.offset == PARCEL_OF_OFFERS;
    lane->parcel_cost += parcel->cost;
    g_queue_push_tail(&lane->parcels, parcel);
    share_taken(share_of(lane), parcel);
    return true;
}

static void add_flight(void *context, const char *key, const struct record *record)
{
    struct lane *lane = context;

    /* The store that minted a version has it, or a later one; but it may have a placeholder. */
    if (origin_equal(&record->pedigree.version.origin, &lane->slave_origin) &&
        !record_is_left_dressed(record))
        lane->has_settled = true;
    else if (target_lets_go(lane->target, key, record))
        flight_add(lane, key, record, false);
}

static void refill(struct lane *lane)
{
    const GQueue *unoffered = &lane->flights.unoffered;

    if (unoffered->length < PARCEL_OFFERS_MAX &&
        subtask_take(&lane->subtask, PARCEL_OFFERS_MAX, add_flight, lane) &&
        unoffered->length < PARCEL_OFFERS_MAX)
        lane_wake(lane);
}

/* A job for each piece would cost more in wake-ups than a fuller window gains. */
static size_t usable_room(struct lane *lane)
{
    size_t room = packing_room(lane);
    size_t least = (size_t)CHUNK_CAPACITY * (lane->parcel_cost > 0 ? PARCEL_PIECES_MAX : 1);

    return room >= lane->parcel_cost + least ? room - lane->parcel_cost : 0;
}

void transmit(struct lane *lane)
{
    size_t room;

    send_ready(lane);
    if (lane->steward->health.state != STORE_READY)
        return;
    refill(lane);
    while ((room = usable_room(lane)) > 0) {
        if (!queue_parcel(lane, room))
            return;
        send_ready(lane);
        refill(lane);
    }
    /* A parcel that is being filled wakes the target by itself. */
    if (lane->parcel_cost == 0 && (can_offer(lane) || next_to_read(lane)))
        packing_want_room(lane, (size_t)CHUNK_CAPACITY * PARCEL_PIECES_MAX);
}

static void drop_content_of(struct lane *lane, uint64_t number)
{
    GList *next;

    for (GList *link = lane->parcels.head; link; link = next) {
        struct parcel *parcel = link->data;

        next = link->next;
        if (parcel->address.number != number || parcel->address.offset == PARCEL_OF_OFFERS)
            continue;
        g_queue_delete_link(&lane->parcels, link);
        lane->parcel_cost -= parcel->cost;
        parcel_unref(parcel);
    }
}

/* From a guess to sums, and from either to no base. So no slave has work dropped without end. */
static bool steps_down(const struct base_hint *from, const struct base_hint *to)
{
    return from->size > 0 && (to->size == 0 || (to->is_unlike && !from->is_unlike));
}

bool transmit_again(struct flight *flight, const struct note *want)
{
    bool was_unproven = flight->is_unproven;

    if (flight->stage == FLIGHT_WITHDRAWN)
        return true;
    if (flight->stage < FLIGHT_PULLED || !steps_down(&flight->base, &want->base) ||
        !flight_pull(flight, want))
        return false;
    /* What this flight sent itself is proven by its last read, as if nothing had been rewound. */
    flight->is_unproven = was_unproven;
    drop_content_of(flight->lane, flight->record.number);
    exchange_note(&flight->lane->exchange,
                  &(struct note){.kind = NOTE_REWOUND, .number = flight->record.number});
    return true;
}

void transmit_cancel(struct lane *lane)
{
    g_queue_clear_full(&lane->parcels, (GDestroyNotify)parcel_unref);
    lane->parcel_cost = 0;
    lane->offer_parcels = 0;
}
