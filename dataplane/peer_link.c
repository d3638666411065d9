#include "dataplane/peer_link.h"

#include "dataplane/clock.h"
#include "dataplane/gathering.h"
#include "dataplane/memory.h"
#include "dataplane/rates.h"
#include "nic/address.h"

#include <string.h>
#include <sys/param.h>

enum {
    ROUTE_LOOK_INTERVAL = CLOCK_SECOND
};

struct link *link_to_peer(const struct core *core, const char *peer)
{
    struct link *link = TAILQ_FIRST(&core->links);
    while (link != NULL && strcmp(link->bond->peer, peer) != 0)
        link = TAILQ_NEXT(link, in_core);
    return link;
}

struct link *link_with_id(const struct core *core, uint32_t id)
{
    /* Links that had a turn lately are at the end. */
    struct link *link = TAILQ_LAST(&core->links, link_list);
    while (link != NULL && link->id != id)
        link = TAILQ_PREV(link, link_list, in_core);
    return link;
}

static enum link_turn send_burst(struct link *link)
{
    struct core *core = link->core;
    struct link_burst burst = connection_plan(link->connection, core->now);
    if (burst.count == 0)
        return LINK_RESTS;

    uint8_t *buffers[PORT_BURST_MAX];
    unsigned count = port_reserve(core->port, burst.destination, burst.size,
                                  MIN(burst.count, (unsigned)PORT_BURST_MAX), buffers);
    if (count == 0)
        return LINK_WAITS_FOR_PORT;
    size_t last_length = burst.size;
    count = connection_fill(link->connection, core->now, buffers, count, &last_length);
    port_commit(core->port, count, last_length);
    return LINK_HAS_MORE;
}

static void enter_totals(const struct link *link)
{
    struct connection_statistics totals;
    connection_read_statistics(link->connection, &totals);
    ledger_enter(link->page, &totals);
}

static void end_stream(struct stream *stream, enum stream_event_kind kind, const char *reason)
{
    stream_end(stream, kind, reason);
    if (stream->is_strand)
        gathering_withdraw(stream->link->bond, stream);
}

void link_free(struct link *link, const char *reason)
{
    enter_totals(link);
    ledger_carry_forward(link->page);
    while (!LIST_EMPTY(&link->streams))
        end_stream(LIST_FIRST(&link->streams), STREAM_LOST, reason);
    TAILQ_REMOVE(&link->core->links, link, in_core);
    connection_free(link->connection);
    free(link);
}

static struct sockaddr_storage data_address(const struct link_setup *setup)
{
    struct sockaddr_storage address;
    struct in6_addr host = address_host(&setup->address);
    address_make(&address, &host, htons(setup->theirs.udp_port), address_scope(&setup->address));
    return address;
}

static size_t look_at_route(struct link *link, const struct sockaddr_storage *address)
{
    link->next_route_look = link->core->now + ROUTE_LOOK_INTERVAL;
    size_t limit = port_datagram_limit(link->core->port, address);
    return MIN(limit, link->their_datagram_limit);
}

/* A limit that has fallen is left for the transport to find: one forged ICMP message lowers it. */
static void follow_route(struct link *link)
{
    if (link->core->now >= link->next_route_look)
        connection_raise_datagram_limit(link->connection,
                                        look_at_route(link, connection_address(link->connection)));
}

static struct connection *connect_to(struct link *link, const struct link_setup *setup)
{
    struct core *core = link->core;
    struct sockaddr_storage address = data_address(setup);
    struct connection_settings settings = {
        .local_id = link->id,
        .remote_id = (uint32_t)setup->theirs.connection_id,
        .address = address,
        .address_is_claimed = !IN6_IS_ADDR_UNSPECIFIED(&setup->theirs.host),
        .send_secret = setup->send_secret,
        .receive_secret = setup->receive_secret,
        .datagram_limit = look_at_route(link, &address),
        .peer_receive_capacity = setup->theirs.receive_buffer,
        .admits_loose = link->bond->size > 1,
        .receive_pool = core->shared->receive_pool,
        .budgets = &core->shared->budgets,
    };
    struct connection *connection = connection_new(&settings, core->now);
    explicit_bzero(&settings, sizeof(settings));
    return memory_checked(connection);
}

void link_start(struct core *core, struct bond *bond, const struct link_setup *setup)
{
    struct link *link = memory_zeroed(sizeof(*link));
    link->core = core;
    link->bond = bond;
    link->id = bond->id;
    link->their_datagram_limit = MAX(setup->theirs.largest_datagram, (uint32_t)WIRE_DATAGRAM_MIN);
    link->page = ledger_page(core->shared->ledger, bond->peer, core->index);
    link->connection = connect_to(link, setup);
    TAILQ_INSERT_TAIL(&core->links, link, in_core);
    rates_apply_to_link(link);
    core_forget_offer(core, link->id);
}

void link_close(struct link *link, const char *reason)
{
    /* `reason` is worded for this end, and may tell of its configuration. */
    connection_close(link->connection, link->core->shared->stopping ? "its daemon is stopping"
                                                                    : "it dropped the link");
    send_burst(link);
    link_free(link, reason);
}

static void carry(struct stream *stream, size_t consumed)
{
    struct channel *channel = stream->channel;
    /* Nothing is asked of a strand until its braid is whole. */
    channel_adopt(channel);
    if (stream->outgoing.chunks.count > 0)
        stream->core->last_traffic = stream->core->now;
    while (stream->outgoing.chunks.count > 0)
        channel_send(channel, chunk_queue_pop(&stream->outgoing));
    if (consumed > 0)
        channel_consumed(channel, consumed);
    stream->link->deadline = 0;
}

static void close_channel(struct stream *stream, const char *reason)
{
    channel_close(stream->channel, reason);
    stream->link->deadline = 0;
}

static void attach(struct link *link, struct stream *stream, struct channel *channel)
{
    static const struct carrier carrier = {.carry = carry, .close = close_channel};
    stream->link = link;
    stream->channel = channel;
    stream_attach(stream, &carrier, &link->streams);
}

void link_open_stream(struct link *link, struct stream *stream,
                      const struct stream_opening *opening)
{
    struct channel *channel = channel_open(link->connection, opening->priority, opening->greeting,
                                           opening->greeting_length, stream);
    if (channel == NULL)
        stream_end(stream, STREAM_LOST, "the link is ending, or has too many streams");
    else
        attach(link, stream, channel);
}

static void announce_stream(struct link *link, const struct link_event *event)
{
    const struct core_shared *shared = link->core->shared;
    struct stream *stream = stream_new(link->core);
    channel_set_owner(event->channel, stream);
    attach(link, stream, event->channel);
    if (link->bond->size > 1)
        gathering_add(link->bond, stream);
    else
        shared->on_stream(shared->context, stream, link->bond->site, event->greeting,
                          event->greeting_length);
}

static void hand_on(struct link *link, struct stream *stream, struct chunk *message)
{
    link->core->last_message = link->core->last_traffic = link->core->now;
    if (stream->awaits_head)
        gathering_hear_head(link->bond, stream, message);
    else
        outlet_message(&stream->outlet, message);
}

static void go_down(struct link *link, const struct link_event *event)
{
    char reason[STREAM_REASON_MAX];
    (void)snprintf(reason, sizeof(reason), "%s%s",
                   event->end == CONNECTION_CLOSED_BY_PEER ? "closed by the peer: " : "",
                   event->reason);
    send_burst(link);
    enter_totals(link);
    link_free(link, bond_lose_one(link->bond, reason));
}

/* False if the link is gone. */
static bool pass_on_events(struct link *link)
{
    struct link_event event;
    while (connection_next_event(link->connection, &event)) {
        switch (event.kind) {
        case LINK_CONFIRMED:
            enter_totals(link);
            bond_confirm_one(link->bond);
            break;
        case LINK_CHANNEL_OPENED:
            announce_stream(link, &event);
            break;
        case LINK_CHANNEL_MESSAGE:
            hand_on(link, event.owner, event.message);
            break;
        case LINK_CHANNEL_ROOM:
            stream_release(event.owner, event.released, event.window);
            break;
        case LINK_CHANNEL_CLOSED:
            end_stream(event.owner, STREAM_REFUSED, event.reason);
            close_channel(event.owner, NULL);
            break;
        case LINK_ENDED:
            go_down(link, &event);
            return false;
        }
    }
    return true;
}

void link_receive(struct link *link, const struct port_datagram *datagram)
{
    struct connection *connection = link->connection;
    uint64_t now = link->core->now;
    bool elsewhere = !address_equal(datagram->source, connection_address(connection));
    size_t authentic = elsewhere
                           ? connection_receive_from(connection, now, datagram->source,
                                                     datagram->data, datagram->length)
                           : connection_receive(connection, now, datagram->data, datagram->length);
    /* Once for each burst is enough, and the time stands still within one. */
    if (authentic > 0 && (elsewhere || link->vouched_at != now)) {
        port_vouch(link->core->port, datagram);
        link->vouched_at = now;
    }
    link->deadline = 0;
}

enum link_turn link_take_turn(struct link *link)
{
    if (!pass_on_events(link))
        return LINK_IS_GONE;
    follow_route(link);
    enum link_turn turn = send_burst(link);
    link->deadline = turn == LINK_RESTS ? connection_deadline(link->connection) : 0;
    /* Planning runs the timers, which raise events too. */
    if (!pass_on_events(link))
        return LINK_IS_GONE;
    enter_totals(link);
    return turn;
}
