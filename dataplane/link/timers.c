/*
 * Every timer of a connection.
 *
 * Timer       Runs from                                 On expiry
 * ack         the oldest unacknowledged packet          acknowledge
 * loss        a packet that a later one overtook        take it for lost
 * probe       the last packet sent, while any is out    ping; the answer shows what is lost
 * keep-alive  the last acknowledgement, with none out   ping
 * silence     the last acknowledgement, or the start    end the connection
 * pace        the last burst, while data waits          send
 * limit       the burst that used up a limit            send
 * sweep       use of a channel                          give back unused credit and windows
 * search      a size search that ended below the limit  search again
 * move        another address's answer to a challenge   go there; see roaming.h
 */
#include "dataplane/link/state.h"

static const uint64_t ACK_DELAY = 2 * MILLISECOND;
static const uint64_t GRANULARITY = MILLISECOND;
/* Short, for the peer may start listening a moment after we do. */
static const uint64_t FIRST_PROBE_TIMEOUT = 20 * MILLISECOND;
static const uint64_t BACKED_OFF_PROBE_TIMEOUT = 250 * MILLISECOND;
static const uint64_t KEEP_ALIVE = 2 * SECOND;
static const uint64_t CONFIRM_TIMEOUT = 5 * SECOND;
static const uint64_t IDLE_TIMEOUT = 10 * SECOND;
static const uint64_t SWEEP_PERIOD = SECOND;
static const uint64_t SEARCH_PERIOD = 60 * SECOND;

enum {
    BACK_OFF_STEPS = 10
};

uint64_t timers_ack_time(const struct connection *connection)
{
    const struct acks *acks = &connection->acks;
    if (!acks->owed)
        return NEVER;
    return acks->urgent ? 0 : acks->owed_since + ACK_DELAY;
}

uint64_t timers_answer_time(const struct connection *connection)
{
    const struct recovery *recovery = &connection->recovery;
    if (!connection->confirmed)
        return FIRST_PROBE_TIMEOUT;
    return recovery->smoothed_round_trip + ACK_DELAY +
           greater(4 * recovery->round_trip_variation, GRANULARITY);
}

/* A probe is one small packet, so a stall that is taken for loss costs nothing. */
static uint64_t probe_timeout(const struct connection *connection)
{
    uint64_t timeout = timers_answer_time(connection);
    uint64_t backed_off = timeout << lesser(connection->unanswered_pings, BACK_OFF_STEPS);
    if (connection->unanswered_pings > 0)
        return lesser(backed_off, BACKED_OFF_PROBE_TIMEOUT);
    return lesser(timeout, KEEP_ALIVE);
}

static uint64_t ping_time(const struct connection *connection)
{
    const struct recovery *recovery = &connection->recovery;
    if (connection->ping_due)
        return NEVER;
    if (recovery->flights.count == 0)
        return recovery->acknowledged_at + KEEP_ALIVE;
    /* A trickle of packets that are all too long for the path must not put the probe off. */
    uint64_t latest = greater(recovery->acknowledged_at, connection->pinged_at) + KEEP_ALIVE;
    return lesser(recovery->sent_at + probe_timeout(connection), latest);
}

static uint64_t silence_time(const struct connection *connection)
{
    return connection->recovery.acknowledged_at +
           (connection->confirmed ? IDLE_TIMEOUT : CONFIRM_TIMEOUT);
}

static uint64_t pace_time(const struct connection *connection)
{
    if (!connection->confirmed || channels_next_turn(&connection->channels) == NULL)
        return NEVER;
    return congestion_release_time(&connection->congestion);
}

static uint64_t search_time(const struct connection *connection)
{
    const struct path_size *path = &connection->path;
    return path_size_fell_short(path) ? path->search_ended_at + SEARCH_PERIOD : NEVER;
}

uint64_t connection_deadline(const struct connection *connection)
{
    if (connection->end != CONNECTION_ALIVE)
        return NEVER;
    uint64_t deadline = lesser(timers_ack_time(connection), connection->recovery.loss_time);
    deadline = lesser(deadline, lesser(ping_time(connection), silence_time(connection)));
    deadline = lesser(deadline, lesser(pace_time(connection), search_time(connection)));
    deadline = lesser(deadline, turns_deadline(connection));
    return lesser(deadline, lesser(connection->sweep_at, connection->roaming.move_at));
}

void timers_request_sweep(struct connection *connection)
{
    if (connection->sweep_at == NEVER)
        connection->sweep_at = connection->now + SWEEP_PERIOD;
}

static void end_in_silence(struct connection *connection)
{
    if (connection->confirmed)
        connection_finish(connection, CONNECTION_TIMED_OUT, "the peer stopped answering");
    else if (connection->acks.received.count == 0)
        connection_finish(connection, CONNECTION_NO_UDP, "no UDP datagram came from the peer");
    else
        connection_finish(connection, CONNECTION_NO_UDP, "UDP datagrams do not reach the peer");
}

void timers_run(struct connection *connection)
{
    uint64_t now = connection->now;
    if (now >= silence_time(connection)) {
        end_in_silence(connection);
        return;
    }
    if (connection->path.is_too_narrow) {
        connection_finish(
            connection, CONNECTION_NO_UDP,
            "the path drops UDP datagrams of 1200 bytes; raise its MTU to 1280 or more");
        return;
    }
    roaming_decide(connection);
    if (now >= connection->recovery.loss_time)
        recovery_detect_losses(&connection->recovery, now);
    if (now >= ping_time(connection)) {
        connection->ping_due = true;
        connection->pinged_at = now;
        if (connection->recovery.flights.count > 0) {
            connection->unanswered_pings++;
            connection->statistics.probe_timeouts += connection->confirmed;
        }
    }
    if (now >= connection->sweep_at)
        connection->sweep_at = channels_sweep(&connection->channels) ? now + SWEEP_PERIOD : NEVER;
    if (now >= search_time(connection))
        path_size_search(&connection->path);
}
