#include "dataplane/link/inflow.h"

#include "dataplane/link/budget.h"
#include "dataplane/link/ranges.h"
#include "dataplane/link/tuning.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

enum {
    MESSAGE_NUMBERS = 1 << WIRE_MESSAGE_BITS,
    /* Bounds the record of gaps. Losing every other packet of the least size makes far fewer. */
    BYTES_PER_RANGE = 1024,
    SPARE_RANGES = 3,
    /* Times what waits behind a gap: that, and twice as much in the next round of a start. */
    GAP_COVER = 4,
    NEEDED_ROUND_TRIPS = 2,
};

/* Consumers return credit in lumps, so their pace means nothing over less than this. */
static const uint64_t PACE_PERIOD_MIN = 10 * MILLISECOND;

struct arrival {
    struct chunk *chunk; /* NULL until a fragment has come */
    struct ranges received;
    bool whole;
};

void inflow_init(struct inflow *inflow, struct chunk_pool *pool, struct budget *budget)
{
    *inflow = (struct inflow){
        .arrivals = {.item_size = sizeof(struct arrival)},
        .pool = pool,
        .budget = budget,
        .limit = WIRE_INITIAL_CREDIT,
        .held = WIRE_INITIAL_CREDIT,
        .window = WIRE_INITIAL_CREDIT,
    };
}

void inflow_clear(struct inflow *inflow)
{
    for (size_t i = 0; i < inflow->arrivals.count; i++) {
        struct arrival *arrival = fifo_at(&inflow->arrivals, i);
        chunk_unref(arrival->chunk);
        ranges_clear(&arrival->received);
    }
    fifo_clear(&inflow->arrivals);
    budget_hold(inflow->budget, &inflow->held, 0);
}

/* The upper half of the values stands for messages that were taken already. */
static size_t index_of(const struct inflow *inflow, const struct wire_route *route)
{
    return (route->message - inflow->next) % MESSAGE_NUMBERS;
}

static struct range span_of(const struct wire_route *route, size_t length)
{
    return (struct range){route->offset, route->offset + length};
}

uint8_t *inflow_place(const struct inflow *inflow, const struct wire_route *route, size_t length)
{
    size_t index = index_of(inflow, route);
    if (index >= inflow->arrivals.count || length == 0)
        return NULL;
    const struct arrival *arrival = fifo_at(&inflow->arrivals, index);
    struct range span = span_of(route, length);
    if (arrival->chunk == NULL || arrival->whole || span.end > arrival->chunk->length ||
        ranges_overlap(&arrival->received, span))
        return NULL;
    return arrival->chunk->data + span.start;
}

static int charge(struct inflow *inflow, uint64_t cost)
{
    if (cost > inflow->limit - inflow->waived - inflow->charged)
        return -EDQUOT;
    inflow->charged += cost;
    return 0;
}

/* Messages that were skipped are charged too, so that the queue stays within the credit. */
static int begin_message(struct inflow *inflow, size_t index, size_t size)
{
    size_t added = excess(index + 1, inflow->arrivals.count);
    int result = charge(inflow, added * chunk_cost(1) + chunk_cost(size) - chunk_cost(1));
    if (result < 0)
        return result;
    while (inflow->arrivals.count <= index)
        fifo_push(&inflow->arrivals);
    struct arrival *arrival = fifo_at(&inflow->arrivals, index);
    arrival->chunk = chunk_take(inflow->pool, size);
    arrival->chunk->length = size;
    return 0;
}

static int fill(struct arrival *arrival, struct range span, const uint8_t *bytes)
{
    struct ranges *received = &arrival->received;
    size_t size = arrival->chunk->length;
    if (received->count >= size / BYTES_PER_RANGE + SPARE_RANGES && !ranges_touch(received, span))
        return -ENOBUFS;
    uint8_t *place = arrival->chunk->data + span.start;
    if (place != bytes)
        memcpy(place, bytes, span.end - span.start);
    ranges_add(received, span);
    arrival->whole = received->items[0].end - received->items[0].start == size;
    if (arrival->whole)
        ranges_clear(received);
    return arrival->whole;
}

static bool has_begun(const struct inflow *inflow, size_t index)
{
    return index < inflow->arrivals.count &&
           ((const struct arrival *)fifo_at(&inflow->arrivals, index))->chunk != NULL;
}

int inflow_store(struct inflow *inflow, const struct wire_route *route, const uint8_t *bytes,
                 size_t length)
{
    struct range span = span_of(route, length);
    size_t size = route->size;
    if (length == 0 || span.end > size || size > CHUNK_CAPACITY)
        return -EPROTO;
    size_t index = index_of(inflow, route);
    if (index >= MESSAGE_NUMBERS / 2)
        return 0;
    int result = has_begun(inflow, index) ? 0 : begin_message(inflow, index, size);
    if (result < 0)
        return result;

    struct arrival *arrival = fifo_at(&inflow->arrivals, index);
    if (arrival->chunk->length != size)
        return -EPROTO;
    return arrival->whole ? 0 : fill(arrival, span, bytes);
}

bool inflow_is_ready(const struct inflow *inflow)
{
    return inflow->arrivals.count > 0 &&
           ((const struct arrival *)fifo_at(&inflow->arrivals, 0))->whole;
}

struct chunk *inflow_take(struct inflow *inflow)
{
    struct arrival *arrival = fifo_at(&inflow->arrivals, 0);
    fifo_pop(&inflow->arrivals);
    inflow->next++;
    inflow->taken += chunk_cost(arrival->chunk->length);
    return arrival->chunk;
}

/* A gap hides the consumer's pace. One that has kept up so far is not the cause of the wait. */
void inflow_cover_gap(struct inflow *inflow)
{
    size_t waiting = inflow->charged - inflow->taken;
    size_t unused = inflow->limit - inflow->waived - inflow->charged;
    size_t unconsumed = inflow->held - unused - waiting;
    if (unconsumed > waiting / 2)
        return;
    inflow->needed = greater(inflow->needed, GAP_COVER * waiting);
    inflow->window = greater(inflow->window, inflow->needed);
}

/* The window rises at once to what the consumer's pace needs, and sinks slowly. */
static void follow_pace(struct inflow *inflow, size_t cost, uint64_t now, uint64_t round_trip)
{
    uint64_t period = greater(round_trip, PACE_PERIOD_MIN);
    uint64_t elapsed = now - inflow->pace_since;
    inflow->pace_consumed += cost;
    double pace = (double)inflow->pace_consumed / (double)greater(elapsed, period);
    if (elapsed >= period) {
        inflow->pace_since = now;
        inflow->pace_consumed = 0;
        inflow->window -= excess(inflow->window, RECEIVE_WINDOW_FLOOR) / 8;
        inflow->needed -= inflow->needed / 8;
    }
    inflow->needed = greater(inflow->needed, NEEDED_ROUND_TRIPS * pace * (double)round_trip);
    inflow->window = greater(inflow->window, WINDOW_ROUND_TRIPS * pace * (double)round_trip);
}

void inflow_consumed(struct inflow *inflow, size_t cost, uint64_t now, uint64_t round_trip)
{
    assert(cost <= inflow->held);
    budget_hold(inflow->budget, &inflow->held, inflow->held - cost);
    follow_pace(inflow, cost, now, round_trip);
}

int inflow_hear(struct inflow *inflow, uint64_t waived, uint64_t wanted)
{
    if (waived > inflow->limit - inflow->charged)
        return -EDQUOT;
    if (waived > inflow->waived) {
        budget_hold(inflow->budget, &inflow->held, inflow->held - (waived - inflow->waived));
        inflow->waived = waived;
        inflow->window = greater(lesser(inflow->window, inflow->held), WIRE_INITIAL_CREDIT);
    }
    if (wanted > inflow->wanted) {
        inflow->wanted = wanted;
        inflow->window = greater(inflow->window, RECEIVE_WINDOW_FLOOR);
    }
    return 0;
}

bool inflow_grant(struct inflow *inflow)
{
    size_t share = budget_share(inflow->budget, inflow->held, RECEIVE_WINDOW_FLOOR, inflow->needed);
    size_t target = lesser(inflow->window, share);
    size_t step = greater(lesser(target, RECEIVE_WINDOW_FLOOR) / 8, target / 32);
    size_t increase = excess(target, inflow->held);
    bool sender_waits = inflow->wanted > inflow->limit;
    if (increase == 0 || (!sender_waits && increase < step))
        return false;
    size_t before = inflow->held;
    budget_hold(inflow->budget, &inflow->held, target);
    inflow->limit += inflow->held - before;
    return true;
}
