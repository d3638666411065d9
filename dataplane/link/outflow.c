#include "dataplane/link/outflow.h"

#include "dataplane/link/budget.h"
#include "dataplane/link/tuning.h"

/* The window stays within so many times what its owner has been seen to use. */
enum {
    WINDOW_GROWTH = 8
};

struct departure {
    struct chunk *chunk; /* NULL once acknowledged */
    uint32_t unacknowledged;
};

void outflow_init(struct outflow *outflow, struct budget *budget)
{
    *outflow = (struct outflow){
        .departures = {.item_size = sizeof(struct departure)},
        .lost = {.item_size = sizeof(struct piece)},
        .limit = WIRE_INITIAL_CREDIT,
        .budget = budget,
        .window = WIRE_INITIAL_CREDIT,
    };
}

static struct departure *departure_of(const struct outflow *outflow, uint64_t message)
{
    return ring_at(&outflow->departures, message - outflow->first);
}

void outflow_clear(struct outflow *outflow)
{
    for (size_t i = 0; i < outflow->departures.count; i++)
        chunk_unref(departure_of(outflow, outflow->first + i)->chunk);
    ring_clear(&outflow->departures);
    ring_clear(&outflow->lost);
    budget_hold(outflow->budget, &outflow->window, WIRE_INITIAL_CREDIT);
}

static size_t backlog_of(const struct outflow *outflow)
{
    return outflow->queued - outflow->released;
}

void outflow_queue(struct outflow *outflow, struct chunk *message)
{
    struct departure *departure = ring_push(&outflow->departures);
    *departure = (struct departure){message, message->length};
    outflow->queued += chunk_cost(message->length);
    outflow->peak_backlog = greater(outflow->peak_backlog, backlog_of(outflow));
}

bool outflow_can_send(const struct outflow *outflow)
{
    if (outflow->lost.count > 0 || outflow->unsent_offset > 0)
        return true;
    if (outflow->started == outflow->queued)
        return false;
    size_t cost = chunk_cost(departure_of(outflow, outflow->unsent_message)->chunk->length);
    return outflow->started + outflow->waived + cost <= outflow->limit;
}

static struct piece take_lost(struct outflow *outflow, size_t most)
{
    struct piece *lost = ring_at(&outflow->lost, 0);
    struct piece piece = {lost->message, lost->offset, lesser(lost->length, most)};
    lost->offset += piece.length;
    lost->length -= piece.length;
    if (lost->length == 0)
        ring_pop(&outflow->lost);
    return piece;
}

static struct piece take_unsent(struct outflow *outflow, size_t most)
{
    size_t size = departure_of(outflow, outflow->unsent_message)->chunk->length;
    struct piece piece = {outflow->unsent_message, outflow->unsent_offset,
                          lesser(size - outflow->unsent_offset, most)};
    if (piece.offset == 0)
        outflow->started += chunk_cost(size);
    outflow->unsent_offset += piece.length;
    if (outflow->unsent_offset == size) {
        outflow->unsent_message++;
        outflow->unsent_offset = 0;
    }
    return piece;
}

const struct chunk *outflow_take(struct outflow *outflow, size_t most, struct piece *piece)
{
    *piece = outflow->lost.count > 0 ? take_lost(outflow, most) : take_unsent(outflow, most);
    return departure_of(outflow, piece->message)->chunk;
}

size_t outflow_acknowledged(struct outflow *outflow, struct piece piece)
{
    struct departure *departure = departure_of(outflow, piece.message);
    departure->unacknowledged -= piece.length;
    if (departure->unacknowledged > 0)
        return 0;
    size_t cost = chunk_cost(departure->chunk->length);
    outflow->released += cost;
    chunk_unref(departure->chunk);
    departure->chunk = NULL;
    while (outflow->departures.count > 0 && departure_of(outflow, outflow->first)->chunk == NULL) {
        ring_pop(&outflow->departures);
        outflow->first++;
    }
    return cost;
}

/* Neighbours are joined, or a piece would be cut finer each time that it is lost. */
void outflow_lost(struct outflow *outflow, struct piece piece)
{
    if (outflow->lost.count > 0) {
        struct piece *last = ring_at(&outflow->lost, outflow->lost.count - 1);
        if (last->message == piece.message && last->offset + last->length == piece.offset) {
            last->length += piece.length;
            return;
        }
    }
    *(struct piece *)ring_push(&outflow->lost) = piece;
}

/* While an earlier request stands unmet, the receiver grants all that it can anyway. */
bool outflow_ask_for_credit(struct outflow *outflow)
{
    uint64_t needed = outflow->queued + outflow->waived;
    if (needed <= outflow->limit || outflow->wanted > outflow->limit)
        return false;
    outflow->wanted = needed;
    return true;
}

bool outflow_waive_spare_credit(struct outflow *outflow)
{
    uint64_t unused = excess(outflow->limit, outflow->queued + outflow->waived);
    uint64_t kept = WIRE_INITIAL_CREDIT + 2 * (outflow->started - outflow->started_at_sweep);
    outflow->waived += excess(unused, kept);
    return unused > kept;
}

bool outflow_fit_window(struct outflow *outflow, size_t path_bytes, size_t most)
{
    size_t old = outflow->window;
    size_t credit = outflow->limit - outflow->waived - outflow->released;
    size_t useful = lesser(WINDOW_ROUND_TRIPS * path_bytes, credit + path_bytes);
    size_t window =
        lesser(greater(useful, SEND_WINDOW_FLOOR), WINDOW_GROWTH * outflow->peak_backlog);
    window = lesser(window, budget_allows(outflow->budget, old, SEND_WINDOW_FLOOR));
    window = lesser(window, most);
    /* What is queued under the old window still takes memory. */
    window = greater(window, lesser(backlog_of(outflow), old));
    budget_hold(outflow->budget, &outflow->window, greater(window, WIRE_INITIAL_CREDIT));
    return outflow->window != old;
}

bool outflow_end_period(struct outflow *outflow)
{
    bool was_busy = outflow->started != outflow->started_at_sweep || backlog_of(outflow) > 0;
    outflow->started_at_sweep = outflow->started;
    outflow->peak_backlog = backlog_of(outflow);
    return was_busy;
}
