/* Limits, fairness between tasks, and what is said to hold a stream back; all in virtual time. */
#include "dataplane/link/hindrance.h"
#include "dataplane/link/turns.h"
#include "tests/sim/sim.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    MEBIBYTE = 1 << 20,
    MEGABIT = 125000, /* in bytes */
    HEADERS = 28,
    /* The promise is for any 5 s, so such a span is begun every 2 ms. */
    SPAN_STEPS = 2500,
};

static const uint64_t STEP = 2 * MILLISECOND;

enum holder {
    PEER,
    TASK,
};

static struct sim_plan path_of(double megabits, uint64_t round_trip)
{
    struct sim_plan plan = sim_plan_for(megabits, round_trip);
    plan.budget = (size_t)64 * MEBIBYTE;
    plan.flow_count = 0;
    return plan;
}

/* One that end 0 never runs out of messages for. */
static struct sim_flow_plan *add_flow(struct sim_plan *plan, enum stream_priority priority,
                                      enum sim_sizes sizes)
{
    struct sim_flow_plan *flow = &plan->flows[plan->flow_count++];
    flow->priority = priority;
    flow->roles[0] = (struct sim_role){.messages = SIM_ENDLESS, .sizes = sizes};
    return flow;
}

static struct channel *channel_of(const struct sim *sim, unsigned flow)
{
    return sim->flows[flow].sides[0].channel;
}

/* `tasks` has a letter for each flow. The channels are open, and nothing is queued yet. */
static struct sim *start_tasks(const struct sim_plan *plan, const char *tasks)
{
    struct sim *sim = sim_start(plan);
    for (unsigned flow = 0; flow < plan->flow_count; flow++)
        sim->flows[flow].sides[0].send_at = 1;
    sim_run_until(sim, 0);
    connection_set_limit(sim->ends[0].connection, 0, 0, HEADERS);
    for (unsigned flow = 0; tasks[flow] != '\0'; flow++)
        channel_join_task(channel_of(sim, flow), (uint64_t)tasks[flow]);
    return sim;
}

/* The task is that of flow 0. */
static void set_limit(struct sim *sim, enum holder holder, double megabits)
{
    uint64_t rate = (uint64_t)(megabits * MEGABIT);
    if (holder == PEER)
        connection_set_limit(sim->ends[0].connection, sim->now, rate, HEADERS);
    else
        channel_set_task_limit(channel_of(sim, 0), sim->now, rate);
    sim->ends[0].wake_at = sim->now;
}

static void run_for(struct sim *sim, uint64_t time)
{
    sim_run_until(sim, sim->now + time);
}

static uint64_t wire_bytes(const struct sim *sim)
{
    struct connection_statistics statistics = sim_statistics(sim, 0);
    return statistics.sent_bytes + HEADERS * statistics.sent_datagrams;
}

static void assert_near(double value, double expected, double tolerance)
{
    if (fabs(value / expected - 1) > tolerance)
        fail_msg("%g is not within %g%% of %g", value, 100 * tolerance, expected);
}

/* Checks every span of 5 s within the next `seconds`. */
static void assert_keeps_to(struct sim *sim, double megabits, unsigned seconds)
{
    static uint64_t earlier[SPAN_STEPS];
    double expected = megabits * MEGABIT * 5;
    double worst = 0;
    for (unsigned step = 0; step <= seconds * SECOND / STEP; step++) {
        uint64_t total = wire_bytes(sim);
        if (step >= SPAN_STEPS) {
            double error = (double)(total - earlier[step % SPAN_STEPS]) / expected - 1;
            worst = fabs(error) > fabs(worst) ? error : worst;
        }
        earlier[step % SPAN_STEPS] = total;
        run_for(sim, STEP);
    }
    print_message("%g Mbit/s: the worst 5 s are off by %+.2f%%\n", megabits, 100 * worst);
    assert_near(1 + worst, 1, 0.03);
}

static void any_five_seconds_are_within_three_percent(void **state)
{
    static const struct {
        double megabits;
        unsigned round_trip; /* in milliseconds */
        enum sim_sizes sizes;
        double loss;
        unsigned datagram;
        unsigned seconds;
    } cases[] = {
        {0.1, 1, SIM_FULL, 0, 1472, 70},    {0.1, 250, SIM_FULL, 0.01, 1472, 70},
        {0.1, 20, SIM_FULL, 0, 8972, 70},   {0.3, 80, SIM_SMALL, 0, 1472, 20},
        {2, 80, SIM_MIXED, 0.01, 1472, 30}, {2, 1, SIM_FULL, 0, 8972, 20},
        {20, 250, SIM_MIXED, 0, 1472, 12},  {50, 80, SIM_FULL, 0.01, 1472, 12},
        {400, 20, SIM_FULL, 0, 8972, 6},
    };
    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        for (enum holder holder = PEER; holder <= TASK; holder++) {
            struct sim_plan plan = path_of(1000, cases[i].round_trip * MILLISECOND);
            plan.paths[0].loss = plan.paths[1].loss = cases[i].loss;
            plan.datagram_limit = cases[i].datagram;
            plan.stall_chance = 0.001;
            plan.longest_stall = 5 * MILLISECOND;
            add_flow(&plan, STREAM_HISTORY, cases[i].sizes);
            struct sim *sim = start_tasks(&plan, "a");
            set_limit(sim, holder, cases[i].megabits);
            run_for(sim, SECOND / 2 + 32 * plan.paths[0].delay);
            assert_keeps_to(sim, cases[i].megabits, cases[i].seconds);
            sim_free(sim);
        }
    }
}

static void a_limit_too_low_for_a_jumbo_probe_lets_the_search_go_on(void **state)
{
    (void)state;
    struct sim_plan plan = path_of(100, 20 * MILLISECOND);
    plan.datagram_limit = WIRE_DATAGRAM_MAX;
    add_flow(&plan, STREAM_HISTORY, SIM_FULL);
    struct sim *sim = start_tasks(&plan, "a");
    set_limit(sim, PEER, 0.5);
    run_for(sim, 5 * SECOND);
    struct connection_statistics statistics;
    connection_read_statistics(sim->ends[0].connection, &statistics);
    assert_in_range(statistics.datagram_size, 1472, 3125);
    sim_free(sim);
}

static void a_limit_changes_in_the_middle_of_a_transfer(void **state)
{
    (void)state;
    for (enum holder holder = PEER; holder <= TASK; holder++) {
        struct sim_plan plan = path_of(50, 40 * MILLISECOND);
        add_flow(&plan, STREAM_HISTORY, SIM_FULL);
        struct sim *sim = start_tasks(&plan, "a");
        run_for(sim, 2 * SECOND);
        set_limit(sim, holder, 0.2);
        assert_keeps_to(sim, 0.2, 20);
        set_limit(sim, holder, 10);
        run_for(sim, 2 * SECOND);
        assert_keeps_to(sim, 10, 6);
        set_limit(sim, holder, 0);
        run_for(sim, 3 * SECOND);
        uint64_t before = wire_bytes(sim);
        run_for(sim, 2 * SECOND);
        assert_near((double)(wire_bytes(sim) - before), 2 * 50 * MEGABIT, 0.15);
        assert_int_equal(sim->reconnections, 0);
        sim_free(sim);
    }
}

static double arrived(const struct sim *sim, unsigned flow)
{
    return (double)sim->flows[flow].sides[1].received_bytes;
}

/* A message of history takes 21 s at this rate. */
static void live_changes_pass_history_under_a_limit(void **state)
{
    (void)state;
    for (enum holder holder = PEER; holder <= TASK; holder++) {
        struct sim_plan plan = path_of(100, 20 * MILLISECOND);
        add_flow(&plan, STREAM_HISTORY, SIM_FULL);
        add_flow(&plan, STREAM_HISTORY, SIM_FULL);
        for (unsigned i = 0; i < 2; i++)
            add_flow(&plan, STREAM_LIVE, SIM_SMALL)->roles[0].send_interval = 3 * SECOND;
        struct sim *sim = start_tasks(&plan, "aba");
        set_limit(sim, holder, 0.1);
        if (holder == TASK)
            set_limit(sim, PEER, 5);
        run_for(sim, 40 * SECOND);
        for (unsigned flow = 2; flow < 4; flow++) {
            assert_int_equal(sim->flows[flow].sides[1].received, 14);
            assert_in_range(sim->flows[flow].sides[1].worst_latency, 1, 700 * MILLISECOND);
        }
        sim_free(sim);
    }
}

static void acknowledgements_neither_wait_nor_starve_messages(void **state)
{
    (void)state;
    struct sim_plan plan = path_of(100, 10 * MILLISECOND);
    add_flow(&plan, STREAM_HISTORY, SIM_SMALL);
    add_flow(&plan, STREAM_HISTORY, SIM_FULL)->roles[1].messages = SIM_ENDLESS;
    plan.flows[1].roles[0].messages = 0;
    struct sim *sim = start_tasks(&plan, "a");
    set_limit(sim, PEER, 0.1);
    run_for(sim, 5 * SECOND);
    assert_true(sim->flows[1].sides[0].received_bytes > 5 * 80 * MEGABIT);
    assert_true(arrived(sim, 0) > 5 * 0.025 * MEGABIT);
    sim_free(sim);
}

static void limited_tasks_leave_the_memory_to_others(void **state)
{
    enum {
        STREAMS = 8,
        SAMPLES = 100
    };
    (void)state;
    struct sim_plan plan = path_of(100, 20 * MILLISECOND);
    for (unsigned i = 0; i < STREAMS; i++)
        add_flow(&plan, STREAM_HISTORY, SIM_FULL);
    struct sim *sim = start_tasks(&plan, "aaaaaaaa");
    set_limit(sim, TASK, 2);
    run_for(sim, 3 * SECOND);
    size_t credit = 0;
    for (unsigned i = 0; i < SAMPLES; i++) {
        run_for(sim, 300 * MILLISECOND);
        assert_in_range(sim->ends[0].budgets.send.reserved, 0, STREAMS * MEBIBYTE / 2);
        credit += sim->ends[1].budgets.receive.reserved;
    }
    assert_in_range(credit / SAMPLES, 0, STREAMS * MEBIBYTE);
    sim_free(sim);
}

/* Task a has one stream of history, b five, c two busy live ones, and d messages of any size. */
static struct sim *start_unlike_tasks(double megabits, uint64_t round_trip)
{
    struct sim_plan plan = path_of(megabits, round_trip);
    for (unsigned i = 0; i < 8; i++)
        add_flow(&plan, i < 6 ? STREAM_HISTORY : STREAM_LIVE, SIM_FULL);
    add_flow(&plan, STREAM_HISTORY, SIM_MIXED);
    plan.budget *= 4;
    return start_tasks(&plan, "abbbbbccd");
}

static void assert_others_get(const struct sim *sim, double bytes)
{
    double second = 0;
    for (unsigned flow = 1; flow < 6; flow++)
        second += arrived(sim, flow);
    assert_near(second, bytes, 0.06);
    assert_near(arrived(sim, 6) + arrived(sim, 7), bytes, 0.06);
    assert_near(arrived(sim, 8), bytes, 0.06);
}

static void tasks_share_a_link_equally(void **state)
{
    (void)state;
    for (unsigned is_limited = 0; is_limited < 2; is_limited++) {
        struct sim *sim = start_unlike_tasks(is_limited ? 1000 : 100, 20 * MILLISECOND);
        set_limit(sim, PEER, is_limited ? 100 : 0);
        run_for(sim, 10 * SECOND);
        assert_near(arrived(sim, 0), 10 * 24 * MEGABIT, 0.1);
        assert_others_get(sim, arrived(sim, 0));
        sim_free(sim);
    }
}

static void what_a_limited_task_leaves_goes_to_the_others(void **state)
{
    (void)state;
    struct sim *sim = start_unlike_tasks(1000, MILLISECOND);
    set_limit(sim, PEER, 100);
    set_limit(sim, TASK, 10);
    run_for(sim, 10 * SECOND);
    assert_near(arrived(sim, 0), 10 * 9.5 * MEGABIT, 0.04);
    assert_others_get(sim, 10 * 28.5 * MEGABIT);
    sim_free(sim);
}

static void a_task_saves_nothing_up_while_it_is_held(void **state)
{
    (void)state;
    struct sim_plan plan = path_of(50, 20 * MILLISECOND);
    add_flow(&plan, STREAM_HISTORY, SIM_FULL);
    add_flow(&plan, STREAM_HISTORY, SIM_FULL);
    struct sim *sim = start_tasks(&plan, "ab");
    set_limit(sim, TASK, 0.1);
    run_for(sim, 5 * SECOND);
    set_limit(sim, TASK, 0);
    double before = arrived(sim, 1);
    run_for(sim, 5 * SECOND);
    assert_near(arrived(sim, 0), arrived(sim, 1) - before, 0.1);
    sim_free(sim);
}

static void assert_mostly_held_by(struct sim_plan plan, uint64_t send_interval,
                                  uint64_t consume_interval, double limit, enum hindrance cause)
{
    struct sim_flow_plan *flow = add_flow(&plan, STREAM_HISTORY, SIM_FULL);
    flow->roles[0].send_interval = send_interval;
    flow->roles[1].consume_interval = consume_interval;
    struct sim *sim = start_tasks(&plan, "a");
    set_limit(sim, TASK, limit);
    run_for(sim, 4 * SECOND);
    unsigned samples[HINDRANCES] = {0};
    for (unsigned i = 0; i < 100; i++) {
        run_for(sim, 17 * MILLISECOND);
        samples[channel_hindrance(channel_of(sim, 0))]++;
    }
    assert_in_range(samples[cause], 70, 100);
    sim_free(sim);
}

static void a_channel_knows_what_holds_it_back(void **state)
{
    (void)state;
    struct sim_plan plan = path_of(100, 100 * MILLISECOND);
    assert_mostly_held_by(plan, 0, 0, 0, HINDRANCE_LINK);
    assert_mostly_held_by(plan, 0, 0, 200, HINDRANCE_LINK);
    assert_mostly_held_by(plan, 0, 0, 20, HINDRANCE_LIMIT);
    assert_mostly_held_by(plan, 0, 100 * MILLISECOND, 0, HINDRANCE_RECEIVER);
    assert_mostly_held_by(plan, 200 * MILLISECOND, 0, 50, HINDRANCE_NONE);
    plan = path_of(1000, 200 * MILLISECOND);
    plan.budget = (size_t)8 * MEBIBYTE;
    assert_mostly_held_by(plan, 0, 0, 0, HINDRANCE_MEMORY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_five_seconds_are_within_three_percent),
        cmocka_unit_test(a_limit_too_low_for_a_jumbo_probe_lets_the_search_go_on),
        cmocka_unit_test(a_limit_changes_in_the_middle_of_a_transfer),
        cmocka_unit_test(live_changes_pass_history_under_a_limit),
        cmocka_unit_test(acknowledgements_neither_wait_nor_starve_messages),
        cmocka_unit_test(limited_tasks_leave_the_memory_to_others),
        cmocka_unit_test(tasks_share_a_link_equally),
        cmocka_unit_test(what_a_limited_task_leaves_goes_to_the_others),
        cmocka_unit_test(a_task_saves_nothing_up_while_it_is_held),
        cmocka_unit_test(a_channel_knows_what_holds_it_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
