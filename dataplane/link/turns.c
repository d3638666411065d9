#include "dataplane/link/turns.h"

#include "dataplane/link/state.h"
#include "dataplane/link/throttle.h"
#include "dataplane/memory.h"

#include <assert.h>

enum {
    /* One message leaves while the next is read. */
    LIMITED_WINDOW_FLOOR = CHUNK_CAPACITY + WIRE_INITIAL_CREDIT,
    RECENT_MESSAGES = 8,
};

/* How long a limited channel's owner may take to refill its window. */
static const uint64_t REFILL_TIME = 100 * MILLISECOND;
/* A longer size probe would be a visible share of a few seconds' traffic. */
static const uint64_t PROBE_TIME_MAX = 50 * MILLISECOND;

TAILQ_HEAD(tenant_line, tenant);

struct tenant {
    uint64_t task;
    unsigned members;
    LIST_ENTRY(tenant) in_all;
    TAILQ_ENTRY(tenant) in_line;
    struct tenant_line *line;                      /* NULL if in none */
    struct channel_queue ready[STREAM_PRIORITIES]; /* the channels that can send */
    size_t live_bytes_ahead;                       /* sent while history waited */
    uint64_t served;                               /* in bytes; time spent idle counts as served */
    struct throttle throttle;
};

struct turns {
    struct tenant taskless;
    LIST_HEAD(, tenant) tasks;
    struct tenant_line ready; /* by `served` */
    struct tenant_line held;  /* by their own limits */
    uint64_t first_opening;   /* none of those opens before */
    uint64_t served;          /* of the tenant that sent last, before it did */

    struct throttle link;
    struct throttle frames; /* how much of them is charged to `link` */
    size_t header_size;
    size_t charged;   /* so far in this burst */
    size_t room_left; /* in its last datagram */
};

static struct turns *turns_of(const struct channel *channel)
{
    return channel->connection->channels.turns;
}

static struct tenant *tenant_of(const struct channel *channel)
{
    return channel->turn.tenant != NULL ? channel->turn.tenant : &turns_of(channel)->taskless;
}

static void tenant_init(struct tenant *tenant)
{
    for (unsigned priority = 0; priority < STREAM_PRIORITIES; priority++)
        TAILQ_INIT(&tenant->ready[priority]);
}

struct turns *turns_new(void)
{
    struct turns *turns = memory_zeroed(sizeof(*turns));
    tenant_init(&turns->taskless);
    TAILQ_INIT(&turns->ready);
    TAILQ_INIT(&turns->held);
    turns->first_opening = NEVER;
    return turns;
}

void turns_free(struct turns *turns)
{
    assert(LIST_EMPTY(&turns->tasks));
    free(turns);
}

static struct channel *next_of_tenant(const struct tenant *tenant)
{
    struct channel *control = channel_queue_first(&tenant->ready[STREAM_CONTROL]);
    struct channel *live = channel_queue_first(&tenant->ready[STREAM_LIVE]);
    struct channel *history = channel_queue_first(&tenant->ready[STREAM_HISTORY]);
    if (control != NULL)
        return control;
    bool history_is_due = tenant->live_bytes_ahead >= LIVE_TURNS_PER_HISTORY_TURN * TURN_BYTES;
    return live == NULL || (history != NULL && history_is_due) ? history : live;
}

struct channel *channels_next_turn(const struct channels *channels)
{
    const struct turns *turns = channels->turns;
    if (turns->link.is_shut || TAILQ_EMPTY(&turns->ready))
        return NULL;
    struct channel *control = channel_queue_first(&turns->taskless.ready[STREAM_CONTROL]);
    return control != NULL ? control : next_of_tenant(TAILQ_FIRST(&turns->ready));
}

static void leave_line(struct tenant *tenant)
{
    if (tenant->line != NULL)
        TAILQ_REMOVE(tenant->line, tenant, in_line);
    tenant->line = NULL;
}

/* Searches from the back, where one that has just sent belongs. */
static void join_ready(struct turns *turns, struct tenant *tenant)
{
    tenant->served = greater(tenant->served, turns->served);
    struct tenant *before = TAILQ_LAST(&turns->ready, tenant_line);
    while (before != NULL && before->served > tenant->served)
        before = TAILQ_PREV(before, tenant_line, in_line);
    if (before == NULL)
        TAILQ_INSERT_HEAD(&turns->ready, tenant, in_line);
    else
        TAILQ_INSERT_AFTER(&turns->ready, before, tenant, in_line);
}

static void line_up(struct turns *turns, struct tenant *tenant)
{
    struct tenant_line *line = next_of_tenant(tenant) != NULL ? &turns->ready : NULL;
    if (tenant->throttle.is_shut) {
        line = &turns->held;
        turns->first_opening =
            lesser(turns->first_opening, throttle_opening_time(&tenant->throttle));
    }
    if (line == tenant->line)
        return;
    leave_line(tenant);
    tenant->line = line;
    if (line == &turns->ready)
        join_ready(turns, tenant);
    else if (line != NULL)
        TAILQ_INSERT_TAIL(line, tenant, in_line);
}

void turns_review(struct channel *channel)
{
    struct tenant *tenant = tenant_of(channel);
    bool can_send = outflow_can_send(&channel->outflow);
    channel_queue_join(&channel->in_turns, can_send ? &tenant->ready[channel->priority] : NULL);
    line_up(turns_of(channel), tenant);
}

void turns_leave(struct channel *channel)
{
    struct tenant *tenant = channel->turn.tenant;
    channel_queue_join(&channel->in_turns, NULL);
    line_up(turns_of(channel), tenant_of(channel));
    channel->turn.tenant = NULL;
    if (tenant == NULL || --tenant->members > 0)
        return;
    leave_line(tenant);
    LIST_REMOVE(tenant, in_all);
    free(tenant);
}

static struct tenant *claim_tenant(struct turns *turns, uint64_t task)
{
    struct tenant *tenant = LIST_FIRST(&turns->tasks);
    while (tenant != NULL && tenant->task != task)
        tenant = LIST_NEXT(tenant, in_all);
    if (tenant == NULL) {
        tenant = memory_zeroed(sizeof(*tenant));
        tenant_init(tenant);
        tenant->task = task;
        LIST_INSERT_HEAD(&turns->tasks, tenant, in_all);
    }
    tenant->members++;
    return tenant;
}

void channel_join_task(struct channel *channel, uint64_t task)
{
    if (channel->closed_by_peer)
        return;
    turns_leave(channel);
    channel->turn.tenant = claim_tenant(turns_of(channel), task);
    turns_review(channel);
}

void channel_set_task_limit(struct channel *channel, uint64_t now, uint64_t rate)
{
    struct tenant *tenant = channel->turn.tenant;
    if (tenant == NULL)
        return;
    channel->connection->now = greater(channel->connection->now, now);
    throttle_set_rate(&tenant->throttle, now, rate);
    line_up(turns_of(channel), tenant);
}

void connection_set_limit(struct connection *connection, uint64_t now, uint64_t rate,
                          size_t header_size)
{
    struct turns *turns = connection->channels.turns;
    connection->now = greater(connection->now, now);
    turns->header_size = header_size;
    throttle_set_rate(&turns->link, now, rate);
    unsigned sharers = turns->link.clock != NULL ? turns->link.clock->sharers : 1;
    throttle_set_rate(&turns->frames, now, rate / 2 / sharers);
}

void connection_share_limit(struct connection *connection, struct throttle_clock *clock)
{
    connection->channels.turns->link.clock = clock;
}

void channel_share_task_limit(struct channel *channel, struct throttle_clock *clock)
{
    if (channel->turn.tenant != NULL)
        channel->turn.tenant->throttle.clock = clock;
}

void turns_advance(struct connection *connection)
{
    struct turns *turns = connection->channels.turns;
    throttle_advance(&turns->link, connection->now);
    if (connection->now < turns->first_opening)
        return;
    turns->first_opening = NEVER;
    struct tenant *next;
    for (struct tenant *tenant = TAILQ_FIRST(&turns->held); tenant != NULL; tenant = next) {
        next = TAILQ_NEXT(tenant, in_line);
        throttle_advance(&tenant->throttle, connection->now);
        line_up(turns, tenant);
    }
}

uint64_t turns_deadline(const struct connection *connection)
{
    const struct turns *turns = connection->channels.turns;
    return lesser(turns->first_opening, throttle_opening_time(&turns->link));
}

size_t turns_allowance(struct channel *channel, size_t stride, size_t most)
{
    struct turns *turns = turns_of(channel);
    uint64_t now = channel->connection->now;
    size_t bytes = lesser(throttle_allowance(&turns->link, now),
                          throttle_allowance(&tenant_of(channel)->throttle, now));
    if (bytes == SIZE_MAX)
        return most;
    size_t overhead = WIRE_FRAGMENT_OVERHEAD + turns->header_size;
    size_t packets = bytes / (stride + overhead);
    return lesser(most, packets > 0 ? packets * stride : bytes - overhead);
}

/* A flight that begins a datagram also pays for the padding of the one before. */
static size_t wire_bytes(struct turns *turns, const struct flight *flight, bool begins_datagram)
{
    size_t packets = flight->packets;
    size_t bytes = flight->piece.length + packets * WIRE_FRAGMENT_OVERHEAD;
    if (begins_datagram)
        bytes += turns->room_left + packets * turns->header_size;
    turns->room_left = packets * flight->stride - flight->piece.length;
    return bytes;
}

static void charge(struct turns *turns, struct tenant *tenant, size_t bytes)
{
    turns->charged += bytes;
    throttle_spend(&turns->link, bytes);
    throttle_spend(&tenant->throttle, bytes);
    turns->served = TAILQ_FIRST(&turns->ready)->served;
    tenant->served += bytes;
    leave_line(tenant);
}

static void note_message(struct channel_turn *turn, size_t length)
{
    turn->recent_cost += chunk_cost(length) - turn->recent_cost / RECENT_MESSAGES;
    turn->recent_bytes += length - turn->recent_bytes / RECENT_MESSAGES;
}

void channel_took_turn(struct channel *channel, const struct flight *flight, size_t message_length,
                       bool begins_datagram)
{
    struct turns *turns = turns_of(channel);
    struct tenant *tenant = tenant_of(channel);
    size_t length = flight->piece.length;
    charge(turns, tenant, wire_bytes(turns, flight, begins_datagram));
    if (flight->piece.offset == 0)
        note_message(&channel->turn, message_length);

    if (channel->priority == STREAM_LIVE && !TAILQ_EMPTY(&tenant->ready[STREAM_HISTORY]))
        tenant->live_bytes_ahead += length;
    channel->turn.used += length;
    if (channel->turn.used >= TURN_BYTES || !outflow_can_send(&channel->outflow)) {
        channel->turn.used = 0;
        if (channel->priority == STREAM_HISTORY)
            tenant->live_bytes_ahead = 0;
        channel_queue_join(&channel->in_turns, NULL);
    }
    turns_review(channel);
}

size_t turns_longest_probe(const struct connection *connection)
{
    const struct throttle *link = &connection->channels.turns->link;
    if (link->rate == 0)
        return SIZE_MAX;
    return greater(throttle_bytes_in(link, PROBE_TIME_MAX), THROTTLE_BURST_MIN);
}

bool turns_allow_probe(const struct connection *connection)
{
    const struct throttle *link = &connection->channels.turns->link;
    return link->rate == 0 || !link->is_shut;
}

/*
 * Frames never wait. They are charged up to half of the rate only, or acknowledging a fast peer
 * would leave nothing for messages.
 */
void turns_sent(struct connection *connection, unsigned datagrams, size_t bytes, bool is_probe)
{
    struct turns *turns = connection->channels.turns;
    size_t rest = excess(bytes + datagrams * turns->header_size, turns->charged);
    turns->charged = turns->room_left = 0;
    if (!is_probe) {
        rest = lesser(rest, throttle_allowance(&turns->frames, connection->now));
        throttle_spend(&turns->frames, rest);
    }
    throttle_spend(&turns->link, rest);
}

bool turns_limit_holds(const struct channel *channel)
{
    return turns_of(channel)->link.is_shut || tenant_of(channel)->throttle.is_shut;
}

size_t turns_window_limit(const struct channel *channel)
{
    const struct throttle *link = &turns_of(channel)->link;
    const struct throttle *own = &tenant_of(channel)->throttle;
    const struct throttle *lower =
        own->rate == 0 || (link->rate > 0 && link->rate < own->rate) ? link : own;
    if (lower->rate == 0)
        return SIZE_MAX;
    uint64_t round_trip = channel->connection->recovery.smoothed_round_trip;
    size_t bytes = throttle_bytes_in(lower, WINDOW_ROUND_TRIPS * round_trip + REFILL_TIME);
    /* A message may cost many times its length. */
    const struct channel_turn *turn = &channel->turn;
    double cost_of_a_byte = (double)turn->recent_cost / (double)greater(turn->recent_bytes, 1);
    return LIMITED_WINDOW_FLOOR + (size_t)((double)bytes * cost_of_a_byte);
}
