/* Speed and fairness on chosen paths. Time is virtual, so the figures are the same on every run. */
#include "tests/sim/sim.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    MEBIBYTE = 1 << 20
};

static struct sim_flow_plan bulk(enum stream_priority priority)
{
    return (struct sim_flow_plan){.priority = priority, .roles[0].messages = SIM_ENDLESS};
}

/* Two daemons on one machine: no queue but the socket's, and ends that wait for a CPU. */
static struct sim_plan plan_for_shared_cpus(size_t socket_bytes)
{
    struct sim_plan plan = sim_plan_for(15000, 20 * MICROSECOND);
    plan.paths[0].queue_bytes = 64 * MEBIBYTE;
    plan.socket_bytes = socket_bytes;
    plan.stall_chance = 0.002;
    plan.longest_stall = 5 * MILLISECOND;
    return plan;
}

static uint64_t received(const struct sim *sim, unsigned flow)
{
    return sim->flows[flow].sides[1].received_bytes;
}

/* The percentage of the link's rate that reached the flow's user between two times. */
static unsigned share(struct sim *sim, unsigned flow, uint64_t from, uint64_t to)
{
    sim_run_until(sim, from);
    uint64_t before = received(sim, flow);
    sim_run_until(sim, to);
    double bits = 8.0 * (double)(received(sim, flow) - before);
    unsigned percent =
        100 * bits / sim->paths[0].shape.bits_per_second * SECOND / (double)(to - from);
    struct connection_statistics sender = sim_statistics(sim, 0);
    print_message("    %u%% of the link; %.2f%% of packets lost; round trip %.2f ms\n", percent,
                  100.0 * (double)sender.lost_packets / (double)sender.sent_packets,
                  (double)sender.round_trip / MILLISECOND);
    assert_int_equal(sim->reconnections, 0);
    return percent;
}

static void expect_share(const struct sim_plan *plan, uint64_t from, uint64_t to, unsigned least)
{
    struct sim *sim = sim_start(plan);
    assert_in_range(share(sim, 0, from, to), least, 100);
    sim_free(sim);
}

static void fills_a_gigabit_at_200_ms(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(1000, 200 * MILLISECOND);
    expect_share(&plan, 4 * SECOND, 6 * SECOND, 92);
}

static void fills_a_slow_link(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(2, 40 * MILLISECOND);
    expect_share(&plan, 2 * SECOND, 60 * SECOND, 90);
}

static void random_loss_does_not_slow_it(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(200, 80 * MILLISECOND);
    plan.paths[0].loss = plan.paths[1].loss = 0.01;
    expect_share(&plan, 2 * SECOND, 8 * SECOND, 90);
    plan.paths[0].loss = plan.paths[1].loss = 0.05;
    expect_share(&plan, 2 * SECOND, 8 * SECOND, 80);
    plan = sim_plan_for(1000, 200 * MICROSECOND);
    plan.paths[0].queue_bytes = 2 * MEBIBYTE;
    plan.paths[0].loss = plan.paths[1].loss = 0.03;
    expect_share(&plan, SECOND / 10, SECOND, 85);
}

static void a_shallow_queue_is_not_overrun(void **state)
{
    (void)state;
    static const uint64_t round_trips[] = {100 * MICROSECOND, 50 * MILLISECOND};
    for (unsigned i = 0; i < 2; i++) {
        struct sim_plan plan = sim_plan_for(100, round_trips[i]);
        plan.paths[0].queue_bytes = 40000;
        struct sim *sim = sim_start(&plan);
        assert_in_range(share(sim, 0, 2 * SECOND, 12 * SECOND), 88, 100);
        assert_in_range(sim->paths[0].overflowed, 1, sim->paths[0].offered * 4 / 100);
        sim_free(sim);
    }
}

static void a_deep_queue_stays_short(void **state)
{
    (void)state;
    static const uint64_t round_trips[] = {100 * MICROSECOND, 30 * MILLISECOND};
    for (unsigned i = 0; i < 2; i++) {
        struct sim_plan plan = sim_plan_for(20, round_trips[i]);
        plan.paths[0].queue_bytes = 16 * MEBIBYTE;
        struct sim *sim = sim_start(&plan);
        assert_in_range(share(sim, 0, 2 * SECOND, 45 * SECOND), 92, 100);
        assert_in_range(sim_statistics(sim, 0).round_trip, 0,
                        2 * round_trips[i] + 12 * MILLISECOND);
        sim_free(sim);
    }
}

/* What was sized for the fast path is lost, but only while the window comes down. */
static void a_sudden_narrowing_costs_packets_but_no_goodput(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(2600, 100 * MICROSECOND);
    plan.paths[0].queue_bytes = 64 * MEBIBYTE;
    struct sim *sim = sim_start(&plan);
    sim_run_until(sim, SECOND / 10);
    sim->paths[0].shape.bits_per_second = 100e6;
    sim->paths[0].shape.queue_bytes = 300000;
    sim_run_until(sim, SECOND * 6 / 10);
    uint64_t overflowed = sim->paths[0].overflowed;
    assert_true(overflowed > 0);
    assert_in_range(share(sim, 0, SECOND * 6 / 10, 3 * SECOND), 88, 100);
    assert_int_equal(sim->paths[0].overflowed, overflowed);
    sim_free(sim);
}

static void follows_a_path_that_changes(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(100, 40 * MILLISECOND);
    plan.paths[0].change_at = 2 * SECOND;
    plan.paths[0].later_bits_per_second = 10e6;
    expect_share(&plan, 8 * SECOND, 18 * SECOND, 88);

    plan.paths[0].bits_per_second = 10e6;
    plan.paths[0].later_bits_per_second = 200e6;
    expect_share(&plan, 4 * SECOND, 6 * SECOND, 88);

    plan = sim_plan_for(50, 200 * MICROSECOND);
    plan.paths[0].change_at = SECOND;
    plan.paths[0].later_delay = 60 * MILLISECOND;
    expect_share(&plan, 14 * SECOND, 20 * SECOND, 88);
}

static void reordering_is_learnt(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(200, 20 * MILLISECOND);
    plan.paths[0].reordering = 0.1;
    plan.paths[0].reorder_delay = 8 * MILLISECOND;
    struct sim *sim = sim_start(&plan);
    sim_run_until(sim, SECOND);
    struct connection_statistics early = sim_statistics(sim, 0);
    assert_true(early.spurious_losses > 0);
    assert_in_range(share(sim, 0, SECOND, 4 * SECOND), 90, 100);
    assert_in_range(sim_statistics(sim, 0).spurious_losses - early.spurious_losses, 0, 20);
    sim_free(sim);
}

static void on_shared_cpus_bursts_are_full_and_chunks_are_few(void **state)
{
    (void)state;
    struct sim_plan plan = plan_for_shared_cpus(4 * MEBIBYTE);
    struct sim *sim = sim_start(&plan);
    assert_in_range(share(sim, 0, 10 * MILLISECOND, 300 * MILLISECOND), 85, 100);
    struct connection_statistics sender = sim_statistics(sim, 0);
    assert_int_equal(sender.resent_bytes, 0);
    assert_in_range(sender.sent_datagrams / sim->ends[0].bursts, 32, BURST_DATAGRAMS);
    assert_in_range(sim_statistics(sim, 1).sent_datagrams, 1, sender.sent_datagrams / 25);
    assert_in_range(chunk_pool_bytes(sim->ends[0].send_pool), 1, SEND_WINDOW_FLOOR);
    assert_in_range(chunk_pool_bytes(sim->ends[1].receive_pool), 1, RECEIVE_WINDOW_FLOOR);
    sim_free(sim);
}

static void a_small_socket_buffer_is_not_overrun(void **state)
{
    (void)state;
    struct sim_plan plan = plan_for_shared_cpus(200000);
    for (unsigned secret = 0; secret < 2; secret++) {
        plan.socket_is_secret = secret;
        struct sim *sim = sim_start(&plan);
        sim_run_until(sim, 100 * MILLISECOND);
        uint64_t early_drops = sim->ends[1].socket_drops;
        /* No window this small can cover the stalls, which take about a third of the time. */
        assert_in_range(share(sim, 0, 100 * MILLISECOND, 300 * MILLISECOND), 50, 100);
        assert_in_range(sim->ends[1].socket_drops - early_drops, 0,
                        sim->paths[0].offered / (secret ? 50 : 1000));
        sim_free(sim);
    }
}

static void priorities_are_kept_and_equals_share(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(200, 10 * MILLISECOND);
    plan.flow_count = 4;
    plan.flows[1] = plan.flows[2] = bulk(STREAM_LIVE);
    plan.flows[2].roles[0].sizes = SIM_MIXED;
    plan.flows[3] = bulk(STREAM_CONTROL);
    plan.flows[3].start = SECOND;
    plan.flows[3].roles[0].sizes = SIM_SMALL;
    plan.flows[3].roles[0].send_interval = 100 * MILLISECOND;
    struct sim *sim = sim_start(&plan);
    sim_run_until(sim, 4 * SECOND);
    uint64_t live = received(sim, 1);
    assert_in_range(received(sim, 2), live * 8 / 10, live * 12 / 10);
    assert_in_range(received(sim, 0), live / 16, live / 5);
    assert_in_range(sim->flows[3].sides[1].received, 29, 31);
    assert_in_range(sim->flows[3].sides[1].worst_latency, 5 * MILLISECOND, 25 * MILLISECOND);
    sim_free(sim);
}

/* Each stuck stream ran at full speed first, and together they would like more than the budget. */
static void stuck_streams_slow_only_themselves(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(300, 40 * MILLISECOND);
    plan.budget = 24 * MEBIBYTE;
    plan.flow_count = 5;
    for (unsigned i = 1; i < plan.flow_count; i++) {
        plan.flows[i] = bulk(STREAM_LIVE);
        plan.flows[i].start = (i - 1) * SECOND;
        plan.flows[i].roles[1].stuck_from = i * SECOND;
    }
    plan.flows[0].start = 5 * SECOND;
    expect_share(&plan, 6 * SECOND, 8 * SECOND, 85);
}

static void a_slow_consumer_gets_a_small_window(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(1000, 50 * MILLISECOND);
    plan.flows[0].roles[1].consume_interval = 100 * MILLISECOND;
    struct sim *sim = sim_start(&plan);
    sim_run_until(sim, 10 * SECOND);
    assert_in_range(sim->flows[0].sides[1].consumed, 95, 100);
    assert_in_range(sim->ends[1].budgets.receive.reserved, 1, RECEIVE_WINDOW_FLOOR);
    assert_int_equal(sim_statistics(sim, 0).resent_bytes, 0);
    sim_free(sim);
}

static void the_datagram_size_follows_the_path(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(20, 10 * MILLISECOND);
    plan.datagram_limit = WIRE_DATAGRAM_MAX;
    plan.paths[0].longest = 4000;
    plan.paths[0].change_at = 2 * SECOND;
    plan.paths[0].later_longest = 1300;
    struct sim *sim = sim_start(&plan);
    sim_run_until(sim, 2 * SECOND - 1);
    assert_in_range(sim_statistics(sim, 0).datagram_size, 3984, 4000);
    assert_int_equal(sim_statistics(sim, 1).datagram_size, WIRE_DATAGRAM_MAX);
    assert_in_range(share(sim, 0, 3 * SECOND, 8 * SECOND), 88, 100);
    assert_in_range(sim_statistics(sim, 0).datagram_size, 1284, 1300);
    sim_free(sim);
}

static void a_path_below_the_least_datagram_ends_the_connection(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(20, 40 * MILLISECOND);
    plan.paths[0].longest = WIRE_DATAGRAM_MIN - 1;
    struct sim *sim = sim_start(&plan);
    sim_run_until(sim, 8 * SECOND);
    assert_int_equal(sim->ends[0].end, CONNECTION_NO_UDP);
    sim_free(sim);

    plan.paths[0].longest = WIRE_DATAGRAM_MIN;
    plan.paths[0].loss = 0.4;
    sim = sim_start(&plan);
    sim_run_until(sim, 30 * SECOND);
    assert_true(sim->ends[0].end == CONNECTION_ALIVE && sim->reconnections == 0);
    sim_free(sim);
}

static void a_path_that_is_too_narrow_for_a_moment_is_ridden_out(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(20, 2 * MILLISECOND);
    plan.paths[0].longest = WIRE_DATAGRAM_MIN - 1;
    plan.paths[0].change_at = 1500 * MILLISECOND;
    plan.paths[0].later_longest = WIRE_DATAGRAM_MIN;
    struct sim *sim = sim_start(&plan);
    sim_run_until(sim, 6 * SECOND);
    assert_true(sim->ends[0].end == CONNECTION_ALIVE && sim->reconnections == 0);
    sim_free(sim);
}

static void keys_turn_over_without_loss(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(100, MILLISECOND);
    plan.paths[0].queue_bytes = MEBIBYTE;
    plan.packets_per_key = 1000;
    struct sim *sim = sim_start(&plan);
    assert_in_range(share(sim, 0, SECOND / 4, 2 * SECOND), 92, 100);
    assert_in_range(sim_statistics(sim, 0).key_updates, 15, 100);
    assert_int_equal(sim_statistics(sim, 1).drops[LINK_DROP_DAMAGED], 0);
    sim_free(sim);
}

static void an_idle_connection_lives_on_almost_nothing(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(100, 20 * MILLISECOND);
    plan.flows[0].roles[0].messages = 3;
    plan.flows[0].stays_open = true;
    struct sim *sim = sim_start(&plan);
    sim_run_until(sim, 10 * SECOND);
    uint64_t before = sim_statistics(sim, 0).sent_bytes;
    sim_run_until(sim, 110 * SECOND);
    assert_in_range(sim_statistics(sim, 0).sent_bytes - before, 1, 100 * 64);
    assert_int_equal(sim->reconnections, 0);
    sim_free(sim);
}

static void a_short_outage_is_ridden_out_and_a_long_one_ends_it(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(50, 20 * MILLISECOND);
    plan.paths[0].outage_start = SECOND;
    plan.paths[0].outage_length = 7 * SECOND;
    expect_share(&plan, 9 * SECOND, 12 * SECOND, 88);

    plan.paths[0].outage_length = 12 * SECOND;
    struct sim *sim = sim_start(&plan);
    sim_run_until(sim, 15 * SECOND);
    assert_int_equal(sim->reconnections, 1);
    assert_int_equal(sim->last_end, CONNECTION_TIMED_OUT);
    assert_true(received(sim, 0) > 0);
    sim_free(sim);
}

static void one_way_udp_is_never_confirmed(void **state)
{
    (void)state;
    struct sim_plan plan = sim_plan_for(50, 20 * MILLISECOND);
    plan.paths[1].outage_length = NEVER;
    struct sim *sim = sim_start(&plan);
    sim_run_until(sim, 4 * SECOND);
    assert_false(sim->ends[0].confirmed || sim->ends[1].confirmed);
    sim_run_until(sim, 6 * SECOND);
    assert_int_equal(sim->reconnections, 1);
    assert_int_equal(sim->last_end, CONNECTION_NO_UDP);
    sim_free(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fills_a_gigabit_at_200_ms),
        cmocka_unit_test(fills_a_slow_link),
        cmocka_unit_test(random_loss_does_not_slow_it),
        cmocka_unit_test(a_shallow_queue_is_not_overrun),
        cmocka_unit_test(a_deep_queue_stays_short),
        cmocka_unit_test(a_sudden_narrowing_costs_packets_but_no_goodput),
        cmocka_unit_test(follows_a_path_that_changes),
        cmocka_unit_test(reordering_is_learnt),
        cmocka_unit_test(on_shared_cpus_bursts_are_full_and_chunks_are_few),
        cmocka_unit_test(a_small_socket_buffer_is_not_overrun),
        cmocka_unit_test(priorities_are_kept_and_equals_share),
        cmocka_unit_test(stuck_streams_slow_only_themselves),
        cmocka_unit_test(a_slow_consumer_gets_a_small_window),
        cmocka_unit_test(the_datagram_size_follows_the_path),
        cmocka_unit_test(a_path_below_the_least_datagram_ends_the_connection),
        cmocka_unit_test(a_path_that_is_too_narrow_for_a_moment_is_ridden_out),
        cmocka_unit_test(keys_turn_over_without_loss),
        cmocka_unit_test(an_idle_connection_lives_on_almost_nothing),
        cmocka_unit_test(a_short_outage_is_ridden_out_and_a_long_one_ends_it),
        cmocka_unit_test(one_way_udp_is_never_confirmed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
