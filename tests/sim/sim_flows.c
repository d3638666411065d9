/* The users of the streams. A message's size and content follow from its flow, end and number. */
#include "tests/sim/chance.h"
#include "tests/sim/sim.h"

#include <string.h>

enum {
    PATTERN_SHIFTS = 1 << 16
};

struct message {
    const uint8_t *bytes;
    size_t length;
};

static const uint8_t *pattern(void)
{
    static uint8_t bytes[CHUNK_CAPACITY + PATTERN_SHIFTS];
    static uint64_t chance;
    if (chance == 0) {
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = chance_next(&chance);
    }
    return bytes;
}

static size_t choose_length(uint64_t *chance, enum sim_sizes sizes)
{
    static const size_t edges[] = {
        1, 1160, 1161, 1432, 1433, CHUNK_SMALL, CHUNK_SMALL + 1, CHUNK_CAPACITY,
    };
    if (sizes == SIM_FULL)
        return CHUNK_PAYLOAD + 100;
    if (sizes == SIM_SMALL)
        return chance_between(chance, 1, 200);
    if (chance_of(chance, 0.3))
        return edges[chance_next(chance) % (sizeof(edges) / sizeof(*edges))];
    return chance_between(chance, 1, CHUNK_CAPACITY >> chance_between(chance, 0, 8));
}

static struct message message_of(const struct sim *sim, const struct sim_flow *flow, unsigned end,
                                 unsigned number)
{
    uint64_t chance =
        sim->plan.seed << 40 ^ (uint64_t)(2 * (flow - sim->flows) + end) << 32 ^ number;
    const uint8_t *bytes = pattern() + chance_next(&chance) % PATTERN_SHIFTS;
    return (struct message){bytes, choose_length(&chance, flow->plan->roles[end].sizes)};
}

/* The flow's index, and then the pattern up to a length that differs between flows. */
static size_t write_greeting(const struct sim *sim, unsigned index, uint8_t *greeting)
{
    size_t length = STREAM_GREETING_MAX - (index * (sim->plan.seed + 97)) % STREAM_GREETING_MAX;
    memcpy(greeting, pattern(), length);
    greeting[0] = index;
    return length;
}

static void open_flow(struct sim *sim, struct sim_flow *flow, unsigned end)
{
    uint8_t greeting[STREAM_GREETING_MAX];
    size_t length = write_greeting(sim, flow - sim->flows, greeting);
    struct sim_side *side = &flow->sides[end];
    side->channel =
        channel_open(sim->ends[end].connection, flow->plan->priority, greeting, length, flow);
    sim_check(sim, side->channel != NULL, "a channel was refused");
    side->window = channel_window(side->channel);
    flow->opened = true;
}

static void close_side(struct sim_side *side, const char *reason)
{
    channel_close(side->channel, reason);
    side->channel = NULL;
    side->unconsumed = 0;
}

static struct chunk *chunk_for(struct sim *sim, unsigned end, struct message message)
{
    if (sim->hollow_message != NULL && sim->hollow_message->length == message.length)
        return chunk_ref(sim->hollow_message);
    struct chunk *chunk = chunk_take(sim->ends[end].send_pool, message.length);
    memcpy(chunk->data, message.bytes, message.length);
    chunk->length = message.length;
    if (sim->plan.hollow && sim->hollow_message == NULL)
        sim->hollow_message = chunk_ref(chunk);
    return chunk;
}

static uint64_t send_messages(struct sim *sim, struct sim_flow *flow, unsigned end)
{
    const struct sim_role *role = &flow->plan->roles[end];
    struct sim_side *side = &flow->sides[end];
    while (side->sent < role->messages) {
        struct message message = message_of(sim, flow, end, side->sent);
        if (side->backlog + chunk_cost(message.length) > side->window)
            break;
        if (sim->now < side->send_at)
            return side->send_at;
        channel_send(side->channel, chunk_for(sim, end, message));
        side->sent++;
        side->backlog += chunk_cost(message.length);
        side->last_sent_at = sim->now;
        side->send_at = sim->now + role->send_interval;
    }
    return NEVER;
}

static uint64_t consume_messages(struct sim *sim, struct sim_flow *flow, unsigned end)
{
    const struct sim_role *role = &flow->plan->roles[end];
    struct sim_side *side = &flow->sides[end];
    if (role->stuck_from > 0 && sim->now >= role->stuck_from)
        return NEVER;
    while (side->consumed < side->received) {
        if (sim->now < side->consume_at)
            return side->consume_at;
        size_t cost = chunk_cost(message_of(sim, flow, !end, side->consumed++).length);
        channel_consumed(side->channel, cost);
        side->unconsumed -= cost;
        side->consume_at = sim->now + role->consume_interval;
    }
    return NEVER;
}

static bool is_done(const struct sim_flow *flow, unsigned end)
{
    const struct sim_role *roles = flow->plan->roles;
    const struct sim_side *side = &flow->sides[end];
    return side->sent == roles[end].messages && side->backlog == 0 &&
           side->consumed == roles[!end].messages;
}

static uint64_t act(struct sim *sim, struct sim_flow *flow, unsigned end)
{
    const struct sim_flow_plan *plan = flow->plan;
    struct sim_side *side = &flow->sides[end];
    if (end == plan->opener && !flow->opened && !flow->finished) {
        if (sim->now < plan->start)
            return plan->start;
        open_flow(sim, flow, end);
    }
    if (side->channel == NULL)
        return NEVER;
    uint64_t cancel_at = plan->roles[end].cancel_at == 0 ? NEVER : plan->roles[end].cancel_at;
    uint64_t next = lesser(send_messages(sim, flow, end), consume_messages(sim, flow, end));
    if (sim->now >= cancel_at) {
        close_side(side, "cancelled");
        flow->finished = true;
        return NEVER;
    }
    if (plan->stays_open)
        flow->finished |= is_done(flow, 0) && is_done(flow, 1);
    else if (end == plan->opener && is_done(flow, end))
        close_side(side, "done");
    return lesser(next, cancel_at);
}

uint64_t sim_flows_act(struct sim *sim, unsigned end)
{
    uint64_t next = NEVER;
    for (unsigned i = 0; i < sim->plan.flow_count; i++)
        next = lesser(next, act(sim, &sim->flows[i], end));
    return next;
}

static void accept_flow(struct sim *sim, unsigned end, const struct link_event *event)
{
    unsigned index = *(const uint8_t *)event->greeting;
    uint8_t greeting[STREAM_GREETING_MAX];
    size_t length = write_greeting(sim, index, greeting);
    sim_check(sim,
              index < sim->plan.flow_count && event->greeting_length == length &&
                  memcmp(event->greeting, greeting, length) == 0,
              "a greeting differs");
    struct sim_flow *flow = &sim->flows[index];
    sim_check(sim, flow->opened && flow->plan->opener != end && flow->sides[end].window == 0,
              "a channel came that was not opened");
    sim_check(sim, event->priority == flow->plan->priority, "a priority differs");
    flow->sides[end].channel = event->channel;
    flow->sides[end].window = channel_window(event->channel);
    channel_set_owner(event->channel, flow);
}

static void check_message(struct sim *sim, struct sim_flow *flow, unsigned end, struct chunk *chunk)
{
    struct sim_side *side = &flow->sides[end];
    const struct sim_side *sender = &flow->sides[!end];
    sim_check(sim, side->received < sender->sent, "a message came that was not sent");
    struct message message = message_of(sim, flow, !end, side->received++);
    sim_check(sim,
              chunk->length == message.length &&
                  (sim->plan.hollow || memcmp(chunk->data, message.bytes, chunk->length) == 0),
              "a message differs");
    side->received_bytes += chunk->length;
    side->unconsumed += chunk_cost(chunk->length);
    if (side->received == sender->sent)
        side->worst_latency = greater(side->worst_latency, sim->now - sender->last_sent_at);
    chunk_unref(chunk);
}

static void hear_close(struct sim *sim, struct sim_flow *flow, unsigned end, const char *reason)
{
    const struct sim_role *other = &flow->plan->roles[!end];
    if (strcmp(reason, "done") == 0)
        sim_check(sim, flow->sides[end].received == other->messages, "acknowledged, yet missing");
    else
        sim_check(sim, other->cancel_at > 0 && strcmp(reason, "cancelled") == 0,
                  "a reason differs");
    close_side(&flow->sides[end], NULL);
    flow->finished = true;
}

void sim_flows_hear(struct sim *sim, unsigned end, const struct link_event *event)
{
    if (event->kind == LINK_CHANNEL_OPENED) {
        accept_flow(sim, end, event);
        return;
    }
    struct sim_flow *flow = event->owner;
    struct sim_side *side = &flow->sides[end];
    sim_check(sim, side->channel == event->channel, "an event names a closed channel");
    if (event->kind == LINK_CHANNEL_MESSAGE) {
        check_message(sim, flow, end, event->message);
    } else if (event->kind == LINK_CHANNEL_CLOSED) {
        hear_close(sim, flow, end, event->reason);
    } else {
        sim_check(sim, event->released <= side->backlog, "more was released than sent");
        sim_check(sim, event->window >= CHUNK_CAPACITY, "a window is below one chunk");
        side->backlog -= event->released;
        side->window = event->window;
    }
}
