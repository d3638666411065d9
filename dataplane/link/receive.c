/* From datagrams to channels. Until a packet's tag has checked, only counters change. */
#include "dataplane/link/state.h"

#include <errno.h>
#include <string.h>

struct packet {
    struct wire_header header;
    struct wire_route route;
    struct seal_header sealed;
    uint8_t *payload;
    size_t length; /* of the whole */
};

int connection_id_of(const uint8_t *datagram, size_t length, uint32_t *id)
{
    struct wire_header header;
    if (length < WIRE_FRAMES_OVERHEAD)
        return -EMSGSIZE;
    memcpy(&header, datagram, sizeof(header));
    *id = header.connection;
    return header.version == WIRE_VERSION ? 0 : -EPROTO;
}

static bool drop(struct connection *connection, enum link_drop reason)
{
    connection->statistics.drops[reason]++;
    return false;
}

/* The number with these low bits that is nearest the newest. */
static uint64_t widen_number(uint64_t newest, uint32_t low)
{
    int64_t distance = (int32_t)(low - (uint32_t)newest);
    return distance < 0 && (uint64_t)-distance > newest ? low : newest + distance;
}

static bool parse(struct connection *connection, uint8_t *bytes, size_t left, struct packet *packet)
{
    struct wire_header *header = &packet->header;
    if (left < WIRE_FRAMES_OVERHEAD)
        return drop(connection, LINK_DROP_TRUNCATED);
    memcpy(header, bytes, sizeof(*header));
    if (header->version != WIRE_VERSION || header->connection != connection->local_id ||
        (header->flags & ~WIRE_FLAGS))
        return drop(connection, LINK_DROP_MALFORMED);

    bool is_fragment = header->flags & WIRE_FRAGMENT;
    size_t header_size = sizeof(*header) + (is_fragment ? sizeof(packet->route) : 0);
    packet->length = header_size + header->payload_length + SEAL_TAG_SIZE;
    if (packet->length > left)
        return drop(connection, LINK_DROP_TRUNCATED);
    /* A packet of frames is long enough for this too, and its route is not looked at. */
    memcpy(&packet->route, bytes + sizeof(*header), sizeof(packet->route));
    packet->route.channel ^= WIRE_OPENED_BY_RECEIVER;
    packet->payload = bytes + header_size;
    packet->sealed = (struct seal_header){
        .bytes = bytes,
        .size = header_size,
        .number = widen_number(connection->replay.newest, header->number),
        .phase = header->flags & WIRE_KEY_PHASE,
    };
    return true;
}

static bool authenticate(struct connection *connection, const struct packet *packet, uint8_t *plain)
{
    if (!replay_is_fresh(&connection->replay, packet->sealed.number))
        return drop(connection, LINK_DROP_REPLAYED);
    int result = opener_open(connection->opener, &packet->sealed, packet->payload,
                             packet->header.payload_length, plain);
    if (result == -EKEYEXPIRED)
        connection_finish(connection, CONNECTION_KEYS_SPENT, "too many packets were damaged");
    if (result < 0)
        return drop(connection, LINK_DROP_DAMAGED);
    replay_mark(&connection->replay, packet->sealed.number);
    return true;
}

/* A head is always taken, for without it no loose channel would ever be adopted. */
static int store_loose(struct channel *channel, const struct packet *packet, const uint8_t *plain)
{
    struct channels *channels = &channel->connection->channels;
    bool is_head = packet->route.message <= 1 && packet->route.size <= LOOSE_HEAD_MAX;
    if (!is_head && channels->loose_cost >= LOOSE_COST_MAX)
        return -ENOBUFS;
    uint64_t charged = channel->inflow.charged;
    int result =
        inflow_store(&channel->inflow, &packet->route, plain, packet->header.payload_length);
    channels->loose_cost += channel->inflow.charged - charged;
    return result;
}

static int store_fragment(struct connection *connection, struct channel *channel,
                          const struct packet *packet, const uint8_t *plain)
{
    if (channel == NULL) {
        int result = channels_admit(connection, packet->route.channel, &channel);
        if (result < 0 || channels_find_open(&connection->channels, packet->route.channel) == NULL)
            return result;
    }
    /* Until it is greeted a stream has no owner, who could refuse it; so it holds nothing else. */
    if (!channel->announced && !inflow_is_ready(&channel->inflow)) {
        if (packet->route.message != 0)
            return -ENOBUFS;
        if (packet->route.size > WIRE_OPENING_MAX)
            return -EPROTO;
    }
    int result = channel->is_loose ? store_loose(channel, packet, plain)
                                   : inflow_store(&channel->inflow, &packet->route, plain,
                                                  packet->header.payload_length);
    if (result > 0)
        channel_hear_message(channel);
    return result;
}

static int hear_ack(struct connection *connection, const struct ack *ack)
{
    if (connection->roaming.is_claimed)
        return 0;
    int result = recovery_acknowledge(&connection->recovery, connection->now, ack);
    if (result < 0)
        return result;
    sealer_acknowledged(connection->sealer, ack->ranges[ack->count - 1].end - 1);
    if (result > 0) {
        connection->confirmed = true;
        connection->unanswered_pings = 0;
    }
    return 0;
}

static int hear_frame(struct connection *connection, const struct frame *frame)
{
    if (frame->kind == WIRE_ACK)
        return hear_ack(connection, &frame->ack);
    if (frame->kind == WIRE_END) {
        connection_finish(connection, CONNECTION_CLOSED_BY_PEER, frame->close.reason);
        return 0;
    }
    if (frame->kind == WIRE_CHALLENGE) {
        roaming_hear_challenge(&connection->roaming, frame->token.value);
        return 0;
    }
    if (frame->kind == WIRE_ANSWER) {
        roaming_hear_answer(connection, frame->token.value);
        return 0;
    }
    uint32_t id = frame->kind == WIRE_CREDIT ? frame->credit.channel : frame->close.channel;
    struct channel *channel;
    int result = channels_admit(connection, id ^ WIRE_OPENED_BY_RECEIVER, &channel);
    if (result < 0 || channel == NULL)
        return result;
    if (frame->kind == WIRE_CREDIT)
        return channel_hear_credit(channel, &frame->credit);
    channel_hear_close(channel, frame->close.reason);
    return 0;
}

static int hear_frames(struct connection *connection, const struct packet *packet)
{
    struct cursor cursor = {packet->payload, packet->header.payload_length};
    struct frame frame;
    int result;
    while ((result = frames_read(&cursor, &frame)) > 0) {
        result = hear_frame(connection, &frame);
        if (result < 0)
            return result;
    }
    /* The peer's first packet shows that it listens, so there is no need to wait for the timer. */
    if (!connection->confirmed && connection->acks.received.count == 0)
        connection->ping_due = true;
    return result;
}

/* False if the rest of the datagram is not worth reading. */
static bool take_packet(struct connection *connection, const struct packet *packet)
{
    bool is_fragment = packet->header.flags & WIRE_FRAGMENT;
    struct channel *channel =
        is_fragment ? channels_find_open(&connection->channels, packet->route.channel) : NULL;
    uint8_t *plain = NULL;
    if (channel != NULL)
        plain = inflow_place(&channel->inflow, &packet->route, packet->header.payload_length);
    if (plain == NULL)
        plain = packet->payload;
    if (!authenticate(connection, packet, plain))
        return false;

    int result = is_fragment ? store_fragment(connection, channel, packet, plain)
                             : hear_frames(connection, packet);
    if (result >= 0)
        acks_record(&connection->acks, connection->now, packet->sealed.number, packet->header.flags,
                    packet->length);
    else if (result == -ENOBUFS)
        drop(connection, LINK_DROP_SCATTERED);
    else if (result == -EDQUOT)
        connection_fail(connection, "a stream went beyond its credit");
    else
        connection_fail(connection,
                        is_fragment ? "a fragment makes no sense" : "a frame makes no sense");
    return connection->end == CONNECTION_ALIVE;
}

size_t connection_receive(struct connection *connection, uint64_t now, uint8_t *datagram,
                          size_t length)
{
    if (connection->end != CONNECTION_ALIVE)
        return 0;
    connection->now = greater(connection->now, now);
    connection->statistics.received_datagrams++;
    connection->statistics.received_bytes += length;
    struct packet packet;
    size_t taken = 0;
    while (parse(connection, datagram + taken, length - taken, &packet) &&
           take_packet(connection, &packet)) {
        taken += packet.length;
        if (taken == length || datagram[taken] == 0)
            break;
    }
    return taken;
}

size_t connection_receive_from(struct connection *connection, uint64_t now,
                               const struct sockaddr_storage *source, uint8_t *datagram,
                               size_t length)
{
    size_t taken = connection_receive(connection, now, datagram, length);
    if (taken > 0)
        roaming_hear_from(connection, source, taken);
    return taken;
}
