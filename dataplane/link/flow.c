#include "dataplane/link/state.h"

#include <assert.h>

static struct channels *channels_of(const struct channel *channel)
{
    return &channel->connection->channels;
}

static bool is_open(const struct channel *channel)
{
    return !channel->closed_here && !channel->closed_by_peer &&
           channel->connection->end == CONNECTION_ALIVE;
}

static void tell_peer(struct channel *channel)
{
    channel_queue_join(&channel->in_news, &channels_of(channel)->news_unsent);
}

static void grant_credit(struct channel *channel)
{
    if (!channel->is_loose && inflow_grant(&channel->inflow))
        tell_peer(channel);
}

static void report_room(struct channel *channel)
{
    channel->room_changed = true;
    channel_queue_join(&channel->in_events, &channels_of(channel)->events);
}

static void review_outflow(struct channel *channel)
{
    turns_review(channel);
    if (outflow_ask_for_credit(&channel->outflow))
        tell_peer(channel);
    if (outflow_fit_window(&channel->outflow,
                           congestion_path_bytes(&channel->connection->congestion),
                           turns_window_limit(channel)))
        report_room(channel);
}

void channel_send(struct channel *channel, struct chunk *message)
{
    assert(message->length > 0 && message->length <= CHUNK_CAPACITY);
    if (!is_open(channel)) {
        chunk_unref(message);
        return;
    }
    outflow_queue(&channel->outflow, message);
    review_outflow(channel);
    timers_request_sweep(channel->connection);
}

size_t channel_window(const struct channel *channel)
{
    return channel->outflow.window;
}

void channel_settle(struct channel *channel, struct piece piece, bool acknowledged)
{
    if (!acknowledged) {
        outflow_lost(&channel->outflow, piece);
        turns_review(channel);
        return;
    }
    size_t released = outflow_acknowledged(&channel->outflow, piece);
    if (released == 0)
        return;
    bool is_opening = piece.message == 0 && channel_is_ours(channel);
    channel->released += is_opening ? 0 : released;
    if (channel_released(channel) > 0)
        report_room(channel);
    review_outflow(channel);
}

void channel_hear_message(struct channel *channel)
{
    if (inflow_is_ready(&channel->inflow)) {
        channel_queue_join(&channel->in_events, &channels_of(channel)->events);
        return;
    }
    inflow_cover_gap(&channel->inflow);
    grant_credit(channel);
}

void channel_consumed(struct channel *channel, size_t cost)
{
    struct connection *connection = channel->connection;
    inflow_consumed(&channel->inflow, cost, connection->now,
                    congestion_loaded_round_trip(&connection->congestion));
    if (is_open(channel))
        grant_credit(channel);
}

int channel_hear_credit(struct channel *channel, const struct wire_credit *credit)
{
    if (!is_open(channel))
        return 0;
    int result = inflow_hear(&channel->inflow, credit->waived, credit->wanted);
    if (result < 0)
        return result;
    if (channel->announced)
        grant_credit(channel);
    if (credit->limit > channel->outflow.limit) {
        channel->outflow.limit = credit->limit;
        review_outflow(channel);
        timers_request_sweep(channel->connection);
    }
    return 0;
}

bool channels_sweep(struct channels *channels)
{
    bool any_busy = false;
    for (struct channel *channel = channel_queue_first(&channels->all); channel != NULL;
         channel = channel_queue_next(&channel->in_all)) {
        if (!is_open(channel))
            continue;
        if (outflow_waive_spare_credit(&channel->outflow))
            tell_peer(channel);
        any_busy |= outflow_end_period(&channel->outflow);
        review_outflow(channel);
    }
    return any_busy;
}
