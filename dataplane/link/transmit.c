/* From channels to datagrams. Packets are laid end to end, so that a burst's datagrams are full. */
#include "dataplane/link/state.h"

#include <string.h>

enum {
    /* News of channels goes round the congestion window, so it has a limit of its own. */
    FRAMES_IN_FLIGHT_MAX = 64,
    /* Less room than this in a datagram is padded. */
    FRAGMENT_PACKET_MIN = WIRE_FRAGMENT_OVERHEAD + 24,
};

static const uint64_t CONVERSATION_PAUSE = MILLISECOND;

struct burst_writer {
    struct connection *connection;
    uint8_t *const *buffers;
    unsigned count;
    size_t size;
    unsigned index; /* of the datagram that is being filled */
    size_t used;    /* of it */
};

static bool has_news(const struct connection *connection)
{
    return connection->confirmed && connection->frames_in_flight < FRAMES_IN_FLIGHT_MAX &&
           !TAILQ_EMPTY(&connection->channels.news_unsent);
}

static unsigned plan_fragments(struct connection *connection)
{
    if (channels_next_turn(&connection->channels) != NULL)
        return congestion_allowance(&connection->congestion, connection->now);
    if (!congestion_is_window_full(&connection->congestion))
        delivery_starved(&connection->congestion.delivery);
    return 0;
}

static struct link_burst planned(struct connection *connection, enum plan plan, unsigned count,
                                 size_t size)
{
    connection->plan = plan;
    return (struct link_burst){count, size, &connection->roaming.address};
}

static struct link_burst planned_challenge(struct connection *connection,
                                           const struct candidate *candidate)
{
    connection->plan = PLAN_CHALLENGE;
    return (struct link_burst){1, WIRE_DATAGRAM_MIN, &candidate->address};
}

struct link_burst connection_plan(struct connection *connection, uint64_t now)
{
    connection->now = greater(connection->now, now);
    turns_advance(connection);
    if (connection->end == CONNECTION_ALIVE)
        timers_run(connection);
    if (connection->end != CONNECTION_ALIVE)
        return planned(connection, connection->end_unsent ? PLAN_END : PLAN_NOTHING,
                       connection->end_unsent, WIRE_DATAGRAM_MIN);

    const struct candidate *candidate = roaming_next_challenge(&connection->roaming);
    if (candidate != NULL && !connection->ping_due)
        return planned_challenge(connection, candidate);

    /* A ping travels alone, so that it gets through where longer datagrams do not. */
    if (connection->confirmed && !connection->ping_due) {
        path_size_forgo_above(&connection->path, connection->now, turns_longest_probe(connection));
        size_t probe = path_size_probe_due(&connection->path);
        if (probe > 0 && turns_allow_probe(connection))
            return planned(connection, PLAN_SIZE_PROBE, 1, probe);
        unsigned count = plan_fragments(connection);
        if (count > 0)
            return planned(connection, PLAN_FRAGMENTS, count, connection->path.size);
    }
    bool due = connection->ping_due || has_news(connection) ||
               connection->roaming.answers_owed > 0 ||
               connection->now >= timers_ack_time(connection);
    return planned(connection, due ? PLAN_FRAMES : PLAN_NOTHING, due, WIRE_DATAGRAM_MIN);
}

/* `route` is NULL for frames. */
static void seal_packet(struct burst_writer *writer, unsigned flags, const struct wire_route *route,
                        const uint8_t *payload, size_t length)
{
    struct connection *connection = writer->connection;
    uint8_t *packet = writer->buffers[writer->index] + writer->used;
    struct seal_header sealed = {packet, sizeof(struct wire_header),
                                 connection->recovery.next_number++,
                                 sealer_phase(connection->sealer)};
    struct wire_header header = {WIRE_VERSION, flags | sealed.phase, length, connection->remote_id,
                                 sealed.number};
    memcpy(packet, &header, sizeof(header));
    if (route != NULL) {
        memcpy(packet + sizeof(header), route, sizeof(*route));
        sealed.size += sizeof(*route);
    }
    if (sealer_seal(connection->sealer, &sealed, payload, length, packet + sealed.size) < 0) {
        connection_finish(connection, CONNECTION_KEYS_SPENT, "the key could not be renewed");
        connection->plan = PLAN_NOTHING;
    }
    writer->used += sealed.size + length + SEAL_TAG_SIZE;
}

/* Frames begin a burst, and are written and sealed in place. */
static uint8_t *frames_start(const struct burst_writer *writer)
{
    return writer->buffers[0] + sizeof(struct wire_header);
}

static struct cursor frames_cursor(const struct burst_writer *writer)
{
    return (struct cursor){frames_start(writer), WIRE_DATAGRAM_MIN - WIRE_FRAMES_OVERHEAD};
}

static void seal_tracked_frames(struct burst_writer *writer, enum flight_kind kind, size_t length)
{
    struct connection *connection = writer->connection;
    struct flight flight = {
        .kind = kind,
        .first = connection->recovery.next_number,
        .packets = 1,
        .stride = length,
        .piece.length = length,
    };
    recovery_sent(&connection->recovery, connection->now, &flight);
    connection->frames_in_flight += kind == FLIGHT_FRAMES;
    seal_packet(writer, WIRE_ACK_NOW, NULL, frames_start(writer), length);
}

static void write_end(struct burst_writer *writer)
{
    struct frame frame = {.kind = WIRE_END};
    struct cursor cursor = frames_cursor(writer);
    memcpy(frame.close.reason, writer->connection->end_reason, sizeof(frame.close.reason));
    frames_write(&cursor, &frame);
    writer->connection->end_unsent = false;
    seal_packet(writer, 0, NULL, frames_start(writer), cursor.next - frames_start(writer));
}

static void write_challenge(struct burst_writer *writer)
{
    struct cursor cursor = frames_cursor(writer);
    roaming_write_challenge(writer->connection, &cursor);
    seal_packet(writer, 0, NULL, frames_start(writer), cursor.next - frames_start(writer));
}

static void write_size_probe(struct burst_writer *writer)
{
    size_t length = writer->size - WIRE_FRAMES_OVERHEAD;
    memset(frames_start(writer), WIRE_PADDING, length);
    writer->connection->path.probe_in_flight = true;
    seal_tracked_frames(writer, FLIGHT_SIZE_PROBE, length);
}

static void write_frames(struct burst_writer *writer)
{
    struct connection *connection = writer->connection;
    struct cursor cursor = frames_cursor(writer);
    if (connection->acks.owed) {
        struct frame frame;
        frame.kind = WIRE_ACK;
        acks_report(&connection->acks, connection->now, &frame.ack);
        frames_write(&cursor, &frame);
    }
    roaming_write_answers(&connection->roaming, &cursor);
    if (connection->ping_due)
        roaming_write_doubt(&connection->roaming, &cursor);
    bool news = has_news(connection) && channels_write_news(&connection->channels, &cursor,
                                                            connection->recovery.next_number);
    size_t length = cursor.next - frames_start(writer);
    if (news || connection->ping_due)
        seal_tracked_frames(writer, connection->confirmed ? FLIGHT_FRAMES : FLIGHT_HELLO, length);
    else if (length > 0)
        seal_packet(writer, 0, NULL, frames_start(writer), length);
    connection->ping_due = false;
}

/* Moves on to the next datagram if this one is full. False if there is none. */
static bool find_room(struct burst_writer *writer)
{
    size_t room = writer->size - writer->used;
    if (room >= FRAGMENT_PACKET_MIN)
        return true;
    if (writer->index + 1 == writer->count)
        return false;
    memset(writer->buffers[writer->index] + writer->used, 0, room);
    writer->index++;
    writer->used = 0;
    return true;
}

static void seal_flight(struct burst_writer *writer, const struct flight *flight,
                        const struct chunk *message, unsigned last_flags)
{
    struct wire_route route = {flight->channel, flight->piece.message, message->length, 0};
    size_t offset = flight->piece.offset;
    size_t end = offset + flight->piece.length;
    for (; end - offset > flight->stride; offset += flight->stride) {
        route.offset = offset;
        seal_packet(writer, WIRE_FRAGMENT, &route, message->data + offset, flight->stride);
        writer->index++;
        writer->used = 0;
    }
    route.offset = offset;
    seal_packet(writer, WIRE_FRAGMENT | last_flags, &route, message->data + offset, end - offset);
}

static void note_resent(struct channel *channel, struct piece piece)
{
    struct connection *connection = channel->connection;
    connection->statistics.resent_bytes += piece.length;
    if (congestion_affords_spares(&connection->congestion))
        outflow_insure(&channel->outflow, piece);
}

/*
 * Where short messages go back and forth, the answer can carry the acknowledgement. One that went
 * alone would cost as much as a message, and wake a core for nothing.
 */
static bool expects_answer(const struct connection *connection, const struct chunk *message)
{
    return message->length <= CHUNK_SMALL && congestion_path_is_short(&connection->congestion) &&
           connection->now - connection->acks.newest_at < CONVERSATION_PAUSE;
}

/* One packet if the datagram has been begun; otherwise as many full datagrams as there are. */
static void write_flight(struct burst_writer *writer, struct channel *channel)
{
    struct connection *connection = writer->connection;
    struct flight flight = {
        .kind = FLIGHT_FRAGMENTS,
        .first = connection->recovery.next_number,
        .stride = writer->size - writer->used - WIRE_FRAGMENT_OVERHEAD,
        .channel = channel->id,
    };
    size_t most = flight.stride * (writer->used > 0 ? 1 : writer->count - writer->index);
    most = turns_allowance(channel, flight.stride, most);
    bool is_filler = writer->used > 0 && writer->index + 1 < writer->count;
    const struct chunk *message = outflow_take(&channel->outflow, most, is_filler, &flight.piece);
    if (flight.piece.losses > 0)
        note_resent(channel, flight.piece);
    flight.packets = (flight.piece.length + flight.stride - 1) / flight.stride;
    channel_took_turn(channel, &flight, message->length, writer->used == 0);
    recovery_sent(&connection->recovery, connection->now, &flight);

    bool is_last = channels_next_turn(&connection->channels) == NULL;
    bool must_wait = (is_last && !expects_answer(connection, message)) ||
                     congestion_is_window_full(&connection->congestion);
    seal_flight(writer, &flight, message, must_wait ? WIRE_ACK_NOW : 0);
}

static void write_planned(struct burst_writer *writer)
{
    struct connection *connection = writer->connection;
    if (connection->plan == PLAN_END)
        write_end(writer);
    else if (connection->plan == PLAN_CHALLENGE)
        write_challenge(writer);
    else if (connection->plan == PLAN_SIZE_PROBE)
        write_size_probe(writer);
    else
        write_frames(writer);

    struct channel *channel;
    while (connection->plan == PLAN_FRAGMENTS &&
           (channel = channels_next_turn(&connection->channels)) != NULL && find_room(writer))
        write_flight(writer, channel);
}

unsigned connection_fill(struct connection *connection, uint64_t now, uint8_t *const *buffers,
                         unsigned count, size_t *last_length)
{
    struct burst_writer writer = {connection, buffers, count, connection->path.size, 0, 0};
    *last_length = 0;
    if (count == 0 || connection->plan == PLAN_NOTHING)
        return 0;
    if (connection->plan == PLAN_SIZE_PROBE)
        writer.size = connection->path.probe;
    connection->now = greater(connection->now, now);
    write_planned(&writer);

    /* A packet that could not be sealed may have left plain bytes behind. */
    bool sealed = connection->plan != PLAN_NOTHING;
    bool is_probe = connection->plan == PLAN_SIZE_PROBE;
    connection->plan = PLAN_NOTHING;
    if (!sealed || writer.used == 0)
        return 0;
    size_t bytes = writer.index * writer.size + writer.used;
    connection->statistics.sent_datagrams += writer.index + 1;
    connection->statistics.sent_bytes += bytes;
    turns_sent(connection, writer.index + 1, bytes, is_probe);
    *last_length = writer.used;
    return writer.index + 1;
}
