#include "dataplane/link/outflow.h"

#include "dataplane/link/budget.h"
#include "dataplane/link/tuning.h"

enum {
    /* The window stays within so many times what its owner has been seen to use. */
    WINDOW_GROWTH = 8,
    /* New bytes before each spare, so that one run of losses seldom takes every copy. */
    SPARE_SPACING = 16 * 1024,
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
        .spares = {.item_size = sizeof(struct piece)},
        .limit = WIRE_INITIAL_CREDIT,
        .budget = budget,
        .window = WIRE_INITIAL_CREDIT,
    };
}

static struct departure *departure_of(const struct outflow *outflow, uint64_t message)
{
    return fifo_at(&outflow->departures, message - outflow->first);
}

void outflow_clear(struct outflow *outflow)
{
    for (size_t i = 0; i < outflow->departures.count; i++)
        chunk_unref(departure_of(outflow, outflow->first + i)->chunk);
    fifo_clear(&outflow->departures);
    fifo_clear(&outflow->lost);
    fifo_clear(&outflow->spares);
    budget_hold(outflow->budget, &outflow->window, WIRE_INITIAL_CREDIT);
}

static size_t backlog_of(const struct outflow *outflow)
{
    return outflow->queued - outflow->released;
}

void outflow_queue(struct outflow *outflow, struct chunk *message)
{
    struct departure *departure = fifo_push(&outflow->departures);
    *departure = (struct departure){message, message->length};
    outflow->queued += chunk_cost(message->length);
    outflow->peak_backlog = greater(outflow->peak_backlog, backlog_of(outflow));
}

static bool can_send_unsent(const struct outflow *outflow)
{
    if (outflow->unsent_offset > 0)
        return true;
    if (outflow->started == outflow->queued)
        return false;
    size_t cost = chunk_cost(departure_of(outflow, outflow->unsent_message)->chunk->length);
    return outflow->started + outflow->waived + cost <= outflow->limit;
}

bool outflow_can_send(const struct outflow *outflow)
{
    return outflow->lost.count > 0 || outflow->spares.count > 0 || can_send_unsent(outflow);
}

static struct piece take_first(struct fifo *pieces, size_t most)
{
    struct piece *first = fifo_at(pieces, 0);
    struct piece piece = *first;
    piece.length = lesser(first->length, most);
    first->offset += piece.length;
    first->length -= piece.length;
    if (first->length == 0)
        fifo_pop(pieces);
    return piece;
}

static void drop_needless_spares(struct outflow *outflow)
{
    while (outflow->spares.count > 0) {
        const struct piece *spare = fifo_at(&outflow->spares, 0);
        if (spare->message >= outflow->first &&
            departure_of(outflow, spare->message)->chunk != NULL)
            return;
        fifo_pop(&outflow->spares);
    }
}

static struct piece take_spare(struct outflow *outflow, size_t most)
{
    struct piece piece = take_first(&outflow->spares, most);
    outflow->since_spare = 0;
    drop_needless_spares(outflow);
    return piece;
}

static struct piece take_unsent(struct outflow *outflow, size_t most)
{
    size_t size = departure_of(outflow, outflow->unsent_message)->chunk->length;
    struct piece piece = {.message = outflow->unsent_message,
                          .offset = outflow->unsent_offset,
                          .length = lesser(size - outflow->unsent_offset, most)};
    if (piece.offset == 0)
        outflow->started += chunk_cost(size);
    outflow->unsent_offset += piece.length;
    outflow->since_spare += piece.length;
    if (outflow->unsent_offset == size) {
        outflow->unsent_message++;
        outflow->unsent_offset = 0;
    }
    return piece;
}

const struct chunk *outflow_take(struct outflow *outflow, size_t most, bool is_filler,
                                 struct piece *piece)
{
    bool has_unsent = can_send_unsent(outflow);
    bool may_resend = !is_filler || !has_unsent;
    bool spare_is_due = outflow->since_spare >= SPARE_SPACING || !has_unsent;
    if (may_resend && outflow->lost.count > 0)
        *piece = take_first(&outflow->lost, most);
    else if (may_resend && outflow->spares.count > 0 && spare_is_due)
        *piece = take_spare(outflow, most);
    else
        *piece = take_unsent(outflow, most);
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
        fifo_pop(&outflow->departures);
        outflow->first++;
    }
    drop_needless_spares(outflow);
    return cost;
}

/* Neighbours are joined, or a piece would be cut finer each time that it is lost. */
void outflow_lost(struct outflow *outflow, struct piece piece)
{
    piece.losses++;
    if (outflow->lost.count > 0) {
        struct piece *last = fifo_at(&outflow->lost, outflow->lost.count - 1);
        if (last->message == piece.message && last->offset + last->length == piece.offset &&
            last->losses == piece.losses) {
            last->length += piece.length;
            return;
        }
    }
    *(struct piece *)fifo_push(&outflow->lost) = piece;
}

/* Few bytes are lost twice, so their spares cost little. Others get one if nothing else can go. */
void outflow_insure(struct outflow *outflow, struct piece piece)
{
    if (piece.spares > 0)
        piece.spares--;
    else
        piece.spares = piece.losses > 1 ? 2 : piece.losses == 1 && !can_send_unsent(outflow);
    if (piece.spares == 0)
        return;
    if (outflow->spares.count == 0)
        outflow->since_spare = 0;
    *(struct piece *)fifo_push(&outflow->spares) = piece;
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

size_t outflow_share(const struct outflow *outflow)
{
    size_t needed = 2 * (outflow->started - outflow->released);
    return budget_share(outflow->budget, outflow->window, SEND_WINDOW_FLOOR, needed);
}

bool outflow_fit_window(struct outflow *outflow, size_t path_bytes, size_t most)
{
    size_t old = outflow->window;
    size_t credit = outflow->limit - outflow->waived - outflow->released;
    size_t useful = lesser(WINDOW_ROUND_TRIPS * path_bytes, credit + path_bytes);
    size_t window =
        lesser(greater(useful, SEND_WINDOW_FLOOR), WINDOW_GROWTH * outflow->peak_backlog);
    window = lesser(window, outflow_share(outflow));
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
