#include "tests/sim/sim.h"

#include "dataplane/memory.h"
#include "tests/sim/chance.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void describe_end(const struct sim *sim, unsigned end)
{
    struct connection_statistics counts = sim_statistics(sim, end);
    print_error("end %u: %" PRIu64 " packets sent, %" PRIu64 " lost, %" PRIu64 " probe timeouts; "
                "window %zu, datagrams of %zu, %" PRIu64 " bytes/s, round trip %" PRIu64 " ns\n",
                end, counts.sent_packets, counts.lost_packets, counts.probe_timeouts,
                counts.congestion_window, counts.datagram_size, counts.bandwidth,
                counts.round_trip);
    for (unsigned i = 0; i < sim->plan.flow_count; i++) {
        const struct sim_side *side = &sim->flows[i].sides[end];
        if (!sim->flows[i].finished)
            print_error("  flow %u: sent %u of %u, received %u, consumed %u\n", i, side->sent,
                        sim->plan.flows[i].roles[end].messages, side->received, side->consumed);
    }
}

void sim_check(const struct sim *sim, bool holds, const char *what)
{
    if (holds)
        return;
    for (unsigned end = 0; end < 2; end++) {
        if (sim->ends[end].connection != NULL)
            describe_end(sim, end);
    }
    fail_msg("%s (at %.6f s, after %u reconnections; seed %" PRIu64 ")", what,
             (double)sim->now / SECOND, sim->reconnections, sim->plan.seed);
}

/* The ids stay the same, so that stragglers of an old connection reach the new one. */
static void connect_ends(struct sim *sim)
{
    struct seal_secret secrets[2];
    for (size_t i = 0; i < sizeof(secrets); i++)
        ((uint8_t *)secrets)[i] = chance_next(&sim->chance);
    for (unsigned index = 0; index < 2; index++) {
        struct sim_end *end = &sim->ends[index];
        struct connection_settings settings = {
            .local_id = 100 + index,
            .remote_id = 100 + !index,
            .send_secret = secrets[index],
            .receive_secret = secrets[!index],
            .seal_limits.packets_per_key = sim->plan.packets_per_key,
            .datagram_limit = sim->plan.datagram_limit,
            .peer_receive_capacity = sim->plan.socket_is_secret ? 0 : sim->plan.socket_bytes,
            .receive_pool = end->receive_pool,
            .budgets = &end->budgets,
        };
        end->connection = connection_new(&settings, sim->now);
        sim_check(sim, end->connection != NULL, "no connection");
        end->confirmed = false;
        end->end = CONNECTION_ALIVE;
        end->wake_at = sim->now;
    }
}

static void disconnect_ends(struct sim *sim)
{
    for (unsigned index = 0; index < 2; index++) {
        struct sim_end *end = &sim->ends[index];
        connection_free(end->connection);
        end->connection = NULL;
        sim_check(sim, end->budgets.receive.reserved == 0 && end->budgets.send.reserved == 0,
                  "a freed connection kept some of a budget");
    }
    for (unsigned i = 0; i < sim->plan.flow_count; i++) {
        struct sim_flow *flow = &sim->flows[i];
        *flow = (struct sim_flow){.plan = flow->plan, .finished = flow->finished};
    }
}

struct sim_plan sim_plan_for(double megabits, uint64_t round_trip)
{
    struct sim_path_shape shape = {
        .bits_per_second = megabits * 1e6,
        .queue_bytes = greater(megabits * (double)round_trip / 8000, 100000),
        .delay = round_trip / 2,
    };
    return (struct sim_plan){
        .seed = 1,
        .paths = {shape, shape},
        .datagram_limit = 1472,
        .budget = 256 << 20,
        .wake_delay = 30 * MICROSECOND,
        .flow_count = 1,
        .flows = {{.priority = STREAM_HISTORY, .roles[0].messages = SIM_ENDLESS}},
    };
}

struct sim *sim_start(const struct sim_plan *plan)
{
    struct sim *sim = memory_zeroed(sizeof(*sim));
    sim->plan = *plan;
    sim->chance = plan->seed;
    for (unsigned i = 0; i < 2; i++) {
        sim->paths[i].shape = plan->paths[i];
        sim->paths[i].chance = chance_next(&sim->chance);
        sim->ends[i].budgets.receive.limit = sim->ends[i].budgets.send.limit = plan->budget;
        sim->ends[i].send_pool = chunk_pool_new();
        sim->ends[i].receive_pool = chunk_pool_new();
    }
    for (unsigned i = 0; i < plan->flow_count; i++)
        sim->flows[i].plan = &sim->plan.flows[i];
    sim_tcp_init(&sim->neighbour, plan->neighbour, plan->neighbour_start, plan->seed);
    connect_ends(sim);
    return sim;
}

/* A pool asserts that every chunk is back. */
void sim_free(struct sim *sim)
{
    disconnect_ends(sim);
    sim_tcp_clear(&sim->neighbour);
    chunk_unref(sim->hollow_message);
    for (unsigned i = 0; i < 2; i++) {
        sim_path_clear(&sim->paths[i]);
        chunk_pool_free(sim->ends[i].send_pool);
        chunk_pool_free(sim->ends[i].receive_pool);
    }
    free(sim);
}

struct connection_statistics sim_statistics(const struct sim *sim, unsigned end)
{
    struct connection_statistics statistics;
    connection_read_statistics(sim->ends[end].connection, &statistics);
    return statistics;
}

static void deliver(struct sim *sim, struct sim_end *end, const struct sim_datagram *datagram)
{
    static uint8_t whole[WIRE_DATAGRAM_MAX];
    uint8_t *bytes = datagram->bytes;
    if (datagram->hollow > 0)
        bytes = memcpy(whole, bytes, datagram->length);
    connection_receive(end->connection, sim->now, bytes, datagram->length + datagram->hollow);
}

static void receive(struct sim *sim, unsigned index)
{
    struct sim_end *end = &sim->ends[index];
    struct sim_path *path = &sim->paths[!index];
    size_t waiting = 0;
    while (sim_path_next_arrival(path) <= sim->now) {
        struct sim_datagram datagram = sim_path_take(path);
        waiting += datagram.length + datagram.hollow;
        if (sim->plan.socket_bytes > 0 && waiting > sim->plan.socket_bytes)
            end->socket_drops++;
        else
            deliver(sim, end, &datagram);
        free(datagram.bytes);
    }
}

/* Of a datagram that is one long fragment, a hollow plan keeps only the header. */
static void send_datagram(struct sim *sim, unsigned index, const uint8_t *bytes, size_t length)
{
    struct wire_header header;
    memcpy(&header, bytes, sizeof(header));
    size_t hollow = 0;
    if (sim->plan.hollow && (header.flags & WIRE_FRAGMENT) &&
        header.payload_length > WIRE_OPENING_MAX &&
        header.payload_length == length - WIRE_FRAGMENT_OVERHEAD)
        hollow = header.payload_length + SEAL_TAG_SIZE;
    sim_path_send_hollow(&sim->paths[index], sim->now, bytes, length - hollow, hollow);
}

static void transmit(struct sim *sim, unsigned index)
{
    static uint8_t space[BURST_DATAGRAMS][WIRE_DATAGRAM_MAX];
    struct sim_end *end = &sim->ends[index];
    struct link_burst burst;
    while ((burst = connection_plan(end->connection, sim->now)).count > 0) {
        sim_check(sim, burst.count <= BURST_DATAGRAMS, "a burst is too long");
        sim_check(sim, burst.size <= sim->plan.datagram_limit, "a datagram is too long");
        /* A port may give fewer buffers than were asked for. */
        if (chance_of(&sim->chance, 0.02))
            burst.count = chance_between(&sim->chance, 1, burst.count);
        uint8_t *buffers[BURST_DATAGRAMS];
        for (unsigned i = 0; i < burst.count; i++)
            buffers[i] = space[i] + WIRE_DATAGRAM_MAX - burst.size;
        size_t last;
        unsigned count = connection_fill(end->connection, sim->now, buffers, burst.count, &last);
        sim_check(sim, count <= burst.count && last <= burst.size, "a burst overran its plan");
        for (unsigned i = 0; i < count; i++)
            send_datagram(sim, index, buffers[i], i + 1 < count ? burst.size : last);
        end->bursts++;
    }
}

static bool hear_events(struct sim *sim, unsigned index)
{
    struct sim_end *end = &sim->ends[index];
    struct link_event event;
    bool any = false;
    while (connection_next_event(end->connection, &event)) {
        any = true;
        sim_check(sim, end->end == CONNECTION_ALIVE, "an event came after the end");
        if (event.kind == LINK_ENDED) {
            sim_check(sim, event.end != CONNECTION_VIOLATION, event.reason);
            sim->last_end = end->end = event.end;
        } else if (event.kind == LINK_CONFIRMED) {
            end->confirmed = true;
        } else {
            sim_check(sim, end->confirmed, "a channel's event came before the confirmation");
            sim_flows_hear(sim, index, &event);
        }
    }
    return any;
}

static void check_memory(const struct sim *sim, unsigned index)
{
    const struct sim_end *end = &sim->ends[index];
    const struct link_budgets *budgets = &end->budgets;
    size_t guaranteed = sim->plan.flow_count * (size_t)WIRE_INITIAL_CREDIT;
    size_t unconsumed = 0;
    for (unsigned i = 0; i < sim->plan.flow_count; i++)
        unconsumed += sim->flows[i].sides[index].unconsumed;
    sim_check(sim, budgets->receive.reserved <= budgets->receive.limit, "over the receive budget");
    sim_check(sim, budgets->send.reserved <= budgets->send.limit, "over the send budget");
    sim_check(sim, unconsumed <= budgets->receive.reserved + guaranteed, "more came than reserved");
    sim_check(sim, chunk_pool_bytes(end->receive_pool) <= sim->plan.budget + guaranteed,
              "the receiver took too much memory");
    sim_check(sim, chunk_pool_bytes(end->send_pool) <= sim->plan.budget + guaranteed,
              "the sender took too much memory");
}

static void take_turn(struct sim *sim, unsigned index)
{
    struct sim_end *end = &sim->ends[index];
    uint64_t flows_at;
    receive(sim, index);
    hear_events(sim, index);
    do {
        flows_at = end->end == CONNECTION_ALIVE ? sim_flows_act(sim, index) : NEVER;
        transmit(sim, index);
    } while (hear_events(sim, index));
    check_memory(sim, index);

    end->wake_at = lesser(connection_deadline(end->connection), flows_at);
    sim_check(sim, end->wake_at > sim->now, "the loop would spin");
    if (chance_of(&sim->chance, sim->plan.stall_chance))
        end->stalled_until = sim->now + chance_between(&sim->chance, 0, sim->plan.longest_stall);
}

static uint64_t next_turn(const struct sim *sim, unsigned index)
{
    const struct sim_end *end = &sim->ends[index];
    uint64_t arrival = sim_path_next_arrival(&sim->paths[!index]);
    uint64_t time = lesser(end->wake_at, arrival == NEVER ? NEVER : arrival + sim->plan.wake_delay);
    return greater(greater(time, end->stalled_until), sim->now);
}

static bool step(struct sim *sim, uint64_t limit)
{
    unsigned index = next_turn(sim, 1) < next_turn(sim, 0);
    uint64_t time = next_turn(sim, index);
    sim->now = lesser(time, limit);
    sim_tcp_run(&sim->neighbour, &sim->paths[0], sim->paths[1].shape.delay, sim->now);
    if (time > limit)
        return false;
    take_turn(sim, index);
    if (sim->ends[0].end != CONNECTION_ALIVE && sim->ends[1].end != CONNECTION_ALIVE) {
        disconnect_ends(sim);
        connect_ends(sim);
        sim->reconnections++;
    }
    return true;
}

void sim_run_until(struct sim *sim, uint64_t time)
{
    while (step(sim, time))
        continue;
}

void sim_run_to_finish(struct sim *sim, uint64_t time)
{
    for (unsigned i = 0; i < sim->plan.flow_count; i++) {
        while (!sim->flows[i].finished)
            sim_check(sim, step(sim, time), "a flow did not finish");
    }
}
