#include "dataplane/link/state.h"
#include "dataplane/memory.h"

static void settle(void *context, const struct fate *fate)
{
    struct connection *connection = context;
    const struct flight *flight = fate->flight;
    path_size_observe(&connection->path, connection->now, fate);
    connection->congestion.datagram_size = connection->path.size;

    if (flight->kind == FLIGHT_FRAGMENTS) {
        struct channel *channel = channels_find_open(&connection->channels, flight->channel);
        if (channel != NULL && fate->piece.spares == 0)
            channel_settle(channel, fate->piece, fate->acknowledged);
    } else if (flight->kind == FLIGHT_FRAMES) {
        connection->frames_in_flight--;
        channels_settle_news(&connection->channels, flight->first, fate->acknowledged);
    } else {
        return;
    }
    if (!fate->acknowledged)
        connection->statistics.lost_packets += fate->packets;
}

struct connection *connection_new(const struct connection_settings *settings, uint64_t now)
{
    struct connection *connection = memory_zeroed(sizeof(*connection));
    connection->local_id = settings->local_id;
    connection->remote_id = settings->remote_id;
    connection->receive_pool = settings->receive_pool;
    connection->budgets = settings->budgets;
    connection->now = now;
    connection->ping_due = true;
    connection->sweep_at = NEVER;
    connection->roaming.address = settings->address;
    connection->roaming.move_at = NEVER;
    if (settings->address_is_claimed)
        roaming_doubt(&connection->roaming);
    congestion_init(&connection->congestion, settings->peer_receive_capacity);
    recovery_init(&connection->recovery, &connection->congestion, settle, connection);
    connection->recovery.acknowledged_at = now;
    path_size_init(&connection->path, settings->datagram_limit);
    channels_init(&connection->channels);
    connection->channels.admits_loose = settings->admits_loose;

    connection->sealer = sealer_new(&settings->send_secret, &settings->seal_limits);
    connection->opener = opener_new(&settings->receive_secret, &settings->seal_limits);
    if (connection->sealer == NULL || connection->opener == NULL) {
        connection_free(connection);
        return NULL;
    }
    return connection;
}

void connection_free(struct connection *connection)
{
    if (connection == NULL)
        return;
    channels_clear(&connection->channels);
    recovery_clear(&connection->recovery);
    ranges_clear(&connection->acks.received);
    sealer_free(connection->sealer);
    opener_free(connection->opener);
    free(connection);
}

void connection_finish(struct connection *connection, enum connection_end end, const char *reason)
{
    if (connection->end != CONNECTION_ALIVE)
        return;
    connection->end = end;
    connection->end_unsent = end == CONNECTION_CLOSED_HERE || end == CONNECTION_VIOLATION;
    snprintf(connection->end_reason, sizeof(connection->end_reason), "%s", reason);
}

void connection_fail(struct connection *connection, const char *violation)
{
    char reason[WIRE_REASON_MAX + 1];
    snprintf(reason, sizeof(reason), "protocol violation: %s", violation);
    connection_finish(connection, CONNECTION_VIOLATION, reason);
}

void connection_close(struct connection *connection, const char *reason)
{
    connection_finish(connection, CONNECTION_CLOSED_HERE, reason == NULL ? "" : reason);
}

const struct sockaddr_storage *connection_address(const struct connection *connection)
{
    return &connection->roaming.address;
}

void connection_raise_datagram_limit(struct connection *connection, size_t limit)
{
    path_size_raise_limit(&connection->path, limit);
}

bool connection_next_event(struct connection *connection, struct link_event *event)
{
    if (connection->end_reported)
        return false;
    if (connection->confirmed && !connection->confirmation_reported) {
        connection->confirmation_reported = true;
        *event = (struct link_event){.kind = LINK_CONFIRMED};
        return true;
    }
    if (connection->confirmed && channels_next_event(connection, event))
        return true;
    if (connection->end == CONNECTION_ALIVE)
        return false;
    connection->end_reported = true;
    *event = (struct link_event){
        .kind = LINK_ENDED, .end = connection->end, .reason = connection->end_reason};
    return true;
}

void connection_read_statistics(const struct connection *connection,
                                struct connection_statistics *statistics)
{
    const struct congestion *congestion = &connection->congestion;
    *statistics = connection->statistics;
    statistics->sent_packets = connection->recovery.next_number;
    statistics->spurious_losses = connection->recovery.spurious_losses;
    statistics->key_updates = sealer_generation(connection->sealer);
    statistics->moves = connection->roaming.moves;
    statistics->address = connection->roaming.address;
    statistics->round_trip = connection->recovery.smoothed_round_trip;
    statistics->least_round_trip = congestion->least_round_trip;
    statistics->bandwidth = (uint64_t)(congestion->delivery.bandwidth * (double)SECOND);
    statistics->congestion_window = congestion->window;
    statistics->datagram_size = connection->path.size;
    statistics->is_sizing = connection->path.probe != 0;
    statistics->channels = connection->channels.count;
}
