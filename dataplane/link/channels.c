#include "dataplane/link/state.h"
#include "dataplane/memory.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

void channel_queue_join(struct channel_place *place, struct channel_queue *queue)
{
    if (place->queue == queue)
        return;
    if (place->queue != NULL)
        TAILQ_REMOVE(place->queue, place, entry);
    if (queue != NULL)
        TAILQ_INSERT_TAIL(queue, place, entry);
    place->queue = queue;
}

void channels_init(struct channels *channels)
{
    TAILQ_INIT(&channels->all);
    channels->turns = turns_new();
    TAILQ_INIT(&channels->news_unsent);
    TAILQ_INIT(&channels->news_in_flight);
    TAILQ_INIT(&channels->events);
}

static struct channel *create(struct connection *connection, uint32_t index)
{
    struct channels *channels = &connection->channels;
    struct channel_slot *slot = &channels->slots[index];
    struct channel *channel = memory_zeroed(sizeof(*channel));
    slot->generation += WIRE_GENERATION_STEP;
    slot->channel = channel;
    channels->count++;

    channel->connection = connection;
    channel->id = slot->generation | index;
    inflow_init(&channel->inflow, connection->receive_pool, &connection->budgets->receive);
    outflow_init(&channel->outflow, &connection->budgets->send);
    channel->in_all.channel = channel->in_turns.channel = channel;
    channel->in_news.channel = channel->in_events.channel = channel;
    channel_queue_join(&channel->in_all, &channels->all);
    return channel;
}

static void stop_sending(struct channel *channel)
{
    outflow_clear(&channel->outflow);
    turns_leave(channel);
    channel_queue_join(&channel->in_news, NULL);
    channel->room_changed = false;
}

void channel_adopt(struct channel *channel)
{
    if (channel->is_loose)
        channel->connection->channels.loose_cost -= channel->inflow.charged;
    channel->is_loose = false;
}

static void stop(struct channel *channel)
{
    channel_adopt(channel);
    stop_sending(channel);
    inflow_clear(&channel->inflow);
    channel_queue_join(&channel->in_events, NULL);
}

static void destroy(struct channel *channel)
{
    struct channels *channels = &channel->connection->channels;
    stop(channel);
    channel_queue_join(&channel->in_all, NULL);
    channels->slots[channel->id % WIRE_GENERATION_STEP].channel = NULL;
    channels->count--;
    free(channel->reason);
    free(channel);
}

static void destroy_if_finished(struct channel *channel)
{
    if (channel->close_heard && channel->closed_by_peer)
        destroy(channel);
}

void channels_clear(struct channels *channels)
{
    for (unsigned index = 0; index < WIRE_GENERATION_STEP; index++) {
        if (channels->slots[index].channel != NULL)
            destroy(channels->slots[index].channel);
    }
    chunk_unref(channels->greeting);
    turns_free(channels->turns);
}

struct channel *channel_open(struct connection *connection, enum stream_priority priority,
                             const void *greeting, size_t greeting_length, void *owner)
{
    assert(greeting_length <= STREAM_GREETING_MAX && priority < STREAM_PRIORITIES);
    uint32_t index = 0;
    while (index < WIRE_CHANNELS && connection->channels.slots[index].channel != NULL)
        index++;
    if (index == WIRE_CHANNELS || connection->end != CONNECTION_ALIVE)
        return NULL;
    struct channel *channel = create(connection, index);
    channel->priority = priority;
    channel->owner = owner;
    channel->announced = true;

    struct chunk *opening = chunk_take(connection->receive_pool, 1 + greeting_length);
    opening->length = 1 + greeting_length;
    opening->data[0] = priority;
    if (greeting_length > 0)
        memcpy(opening->data + 1, greeting, greeting_length);
    channel_send(channel, opening);
    return channel;
}

void channel_set_owner(struct channel *channel, void *owner)
{
    channel->owner = owner;
}

/* The opener uses a slot again only after it has had our close, so that needs no more proof. */
int channels_admit(struct connection *connection, uint32_t id, struct channel **channel)
{
    uint32_t index = id % WIRE_GENERATION_STEP;
    struct channel_slot *slot = &connection->channels.slots[index];
    bool is_new = (id & WIRE_OPENED_BY_RECEIVER) &&
                  id - index == (uint32_t)(slot->generation + WIRE_GENERATION_STEP);
    if (!is_new) {
        *channel = slot->channel != NULL && slot->channel->id == id ? slot->channel : NULL;
        return 0;
    }
    if (slot->channel != NULL) {
        if (!slot->channel->closed_here || !slot->channel->closed_by_peer)
            return -EPROTO;
        destroy(slot->channel);
    }
    *channel = create(connection, index);
    (*channel)->is_loose = connection->channels.admits_loose;
    return 0;
}

static void set_reason(struct channel *channel, const char *reason)
{
    free(channel->reason);
    channel->reason = memory_checked(strndup(reason == NULL ? "" : reason, WIRE_REASON_MAX));
}

void channel_close(struct channel *channel, const char *reason)
{
    assert(!channel->closed_here);
    stop(channel);
    channel->closed_here = true;
    set_reason(channel, channel->closed_by_peer ? NULL : reason);
    channel_queue_join(&channel->in_news, &channel->connection->channels.news_unsent);
}

void channel_hear_close(struct channel *channel, const char *reason)
{
    if (channel->closed_by_peer)
        return;
    channel->closed_by_peer = true;
    if (channel->closed_here) {
        destroy_if_finished(channel);
    } else if (!channel->announced && !inflow_is_ready(&channel->inflow)) {
        channel_close(channel, NULL);
    } else {
        stop_sending(channel);
        set_reason(channel, reason);
        channel_queue_join(&channel->in_events, &channel->connection->channels.events);
    }
}

static bool write_news(const struct channel *channel, struct cursor *cursor)
{
    struct frame frame;
    if (channel->closed_here) {
        frame.kind = WIRE_CLOSE;
        frame.close.channel = channel->id;
        snprintf(frame.close.reason, sizeof(frame.close.reason), "%s", channel->reason);
    } else {
        frame.kind = WIRE_CREDIT;
        frame.credit = (struct wire_credit){channel->id, channel->inflow.limit,
                                            channel->outflow.waived, channel->outflow.wanted};
    }
    return frames_write(cursor, &frame);
}

bool channels_write_news(struct channels *channels, struct cursor *cursor, uint64_t number)
{
    bool any = false;
    struct channel *channel;
    while ((channel = channel_queue_first(&channels->news_unsent)) && write_news(channel, cursor)) {
        channel->news_packet = number;
        channel_queue_join(&channel->in_news, &channels->news_in_flight);
        any = true;
    }
    return any;
}

void channels_settle_news(struct channels *channels, uint64_t number, bool acknowledged)
{
    struct channel *next = channel_queue_first(&channels->news_in_flight);
    while (next != NULL && next->news_packet <= number) {
        struct channel *channel = next;
        next = channel_queue_next(&channel->in_news);
        if (channel->news_packet != number)
            continue;
        channel_queue_join(&channel->in_news, acknowledged ? NULL : &channels->news_unsent);
        channel->close_heard = acknowledged && channel->closed_here;
        destroy_if_finished(channel);
    }
}

static bool announce(struct channel *channel, struct link_event *event)
{
    struct chunk *opening = inflow_take(&channel->inflow);
    channel->connection->channels.greeting = opening;
    if (opening->data[0] >= STREAM_PRIORITIES) {
        connection_fail(channel->connection, "a stream began without a greeting");
        stop(channel);
        return false;
    }
    channel->announced = true;
    channel->priority = opening->data[0];
    channel_consumed(channel, chunk_cost(opening->length));
    event->kind = LINK_CHANNEL_OPENED;
    event->priority = channel->priority;
    event->greeting = opening->data + 1;
    event->greeting_length = opening->length - 1;
    return true;
}

static bool take_event(struct channel *channel, struct link_event *event)
{
    struct channels *channels = &channel->connection->channels;
    *event = (struct link_event){
        .channel = channel, .owner = channel->owner, .window = channel_window(channel)};
    if (!channel->announced)
        return inflow_is_ready(&channel->inflow) && announce(channel, event);
    if (inflow_is_ready(&channel->inflow)) {
        event->kind = LINK_CHANNEL_MESSAGE;
        event->message = inflow_take(&channel->inflow);
    } else if (channel->room_changed) {
        event->kind = LINK_CHANNEL_ROOM;
        event->released = channel_released(channel);
        channel->released -= event->released;
        channel->room_changed = false;
    } else if (channel->closed_by_peer && !channel->peer_close_reported) {
        event->kind = LINK_CHANNEL_CLOSED;
        snprintf(channels->reason, sizeof(channels->reason), "%s", channel->reason);
        event->reason = channels->reason;
        channel->peer_close_reported = true;
    } else {
        return false;
    }
    return true;
}

bool channels_next_event(struct connection *connection, struct link_event *event)
{
    struct channels *channels = &connection->channels;
    for (;;) {
        chunk_unref(channels->greeting);
        channels->greeting = NULL;
        struct channel *channel = channel_queue_first(&channels->events);
        if (channel == NULL)
            return false;
        if (take_event(channel, event))
            return true;
        channel_queue_join(&channel->in_events, NULL);
    }
}
