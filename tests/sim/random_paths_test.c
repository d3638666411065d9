/*
 * Random flows over random bad networks.
 *   SPATE_SIM_SEED=N   runs that seed alone
 *   SPATE_SIM_SEEDS=N  runs so many
 */
#include "tests/sim/chance.h"
#include "tests/sim/sim.h"

#include <inttypes.h>
#include <sanitizer/common_interface_defs.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    SEEDS = 400
};

static uint64_t running_seed;

/* Each power of two is about as likely as the next. */
static uint64_t spread(uint64_t *chance, uint64_t low, unsigned doublings)
{
    uint64_t base = low << chance_between(chance, 0, doublings - 1);
    return chance_between(chance, base, 2 * base);
}

static uint64_t perhaps(uint64_t *chance, double probability, uint64_t low, unsigned doublings)
{
    return chance_of(chance, probability) ? spread(chance, low, doublings) : 0;
}

/* None, or from 0.1% to 6.4%. */
static double some_chance(uint64_t *chance)
{
    return (double)perhaps(chance, 0.4, 10, 6) / 10000;
}

static struct sim_path_shape random_shape(uint64_t *chance, uint64_t delay)
{
    struct sim_path_shape shape = {.delay = delay};
    shape.bits_per_second = (double)spread(chance, 4000000, 12);
    shape.queue_bytes = spread(chance, 16000, 8);
    shape.longest = perhaps(chance, 0.3, WIRE_DATAGRAM_MIN, 2);
    shape.loss = 2 * some_chance(chance);
    shape.reordering = 4 * some_chance(chance);
    shape.reorder_delay = spread(chance, 50 * MICROSECOND, 10);
    shape.duplication = some_chance(chance);
    shape.replay = some_chance(chance);
    shape.corruption = some_chance(chance);
    shape.truncation = some_chance(chance);
    shape.outage_start = spread(chance, MILLISECOND, 10);
    shape.outage_length = perhaps(chance, 0.25, 125 * MILLISECOND, 8);
    shape.change_at = spread(chance, MILLISECOND, 10);
    shape.later_longest = chance_of(chance, 0.2) ? chance_between(chance, 1200, 1400) : 0;
    shape.later_bits_per_second = (double)perhaps(chance, 0.2, 4000000, 12);
    shape.later_delay = perhaps(chance, 0.1, 10 * MICROSECOND, 14);
    return shape;
}

static struct sim_role random_role(uint64_t *chance, unsigned flows)
{
    struct sim_role role = {.sizes = chance_between(chance, SIM_FULL, SIM_MIXED)};
    static const unsigned most[] = {[SIM_FULL] = 24, [SIM_SMALL] = 3000, [SIM_MIXED] = 120};
    role.messages = chance_between(chance, 0, most[role.sizes] / flows + 1);
    uint64_t interval = 10 * MILLISECOND / (role.messages + 1);
    role.send_interval = perhaps(chance, 0.3, interval, 9);
    role.consume_interval = perhaps(chance, 0.3, 10 * MICROSECOND, 10);
    role.cancel_at = perhaps(chance, 0.1, 100 * MICROSECOND, 15);
    return role;
}

static void random_plan(uint64_t seed, struct sim_plan *plan)
{
    static const size_t limits[] = {WIRE_DATAGRAM_MIN, 1452, 1472, 1472, WIRE_DATAGRAM_MAX};
    uint64_t state = ~seed;
    uint64_t *chance = &state;
    *plan = (struct sim_plan){.seed = seed};
    uint64_t delay = spread(chance, 10 * MICROSECOND, 14);
    plan->paths[0] = random_shape(chance, delay);
    plan->paths[1] = chance_of(chance, 0.5) ? plan->paths[0] : random_shape(chance, delay);
    plan->datagram_limit = limits[chance_next(chance) % (sizeof(limits) / sizeof(*limits))];
    plan->budget = perhaps(chance, 0.9, 128 * 1024, 10);
    plan->socket_bytes = perhaps(chance, 0.5, 100000, 6);
    plan->socket_is_secret = chance_of(chance, 0.3);
    plan->wake_delay = spread(chance, 5 * MICROSECOND, 5);
    plan->longest_stall = spread(chance, MILLISECOND, 5);
    plan->stall_chance = some_chance(chance);
    plan->packets_per_key = perhaps(chance, 0.3, 4000, 3);
    plan->flow_count = lesser(spread(chance, 1, 5), SIM_FLOWS_MAX);
    for (unsigned i = 0; i < plan->flow_count; i++) {
        struct sim_flow_plan *flow = &plan->flows[i];
        flow->opener = chance_between(chance, 0, 1);
        flow->priority = chance_between(chance, STREAM_CONTROL, STREAM_HISTORY);
        flow->start = perhaps(chance, 0.6, MILLISECOND, 12);
        flow->stays_open = chance_of(chance, 0.3);
        flow->roles[0] = random_role(chance, plan->flow_count);
        flow->roles[1] = random_role(chance, plan->flow_count);
        /* Closed with nothing to wait for, a stream may never show at the other end. */
        flow->roles[flow->opener].messages++;
    }
}

static void check_at_rest(const struct sim *sim)
{
    for (unsigned end = 0; end < 2; end++) {
        unsigned open = 0;
        for (unsigned i = 0; i < sim->plan.flow_count; i++)
            open += sim->flows[i].sides[end].channel != NULL;
        const struct link_budgets *budgets = &sim->ends[end].budgets;
        sim_check(sim, sim_statistics(sim, end).channels == open, "a closed channel lingers");
        sim_check(sim, budgets->receive.reserved == 0, "idle channels hoard credit");
        sim_check(sim, budgets->send.reserved == 0, "idle channels hoard windows");
    }
}

static void run_seed(uint64_t seed)
{
    struct sim_plan plan;
    running_seed = seed;
    random_plan(seed, &plan);
    struct sim *sim = sim_start(&plan);
    sim_run_to_finish(sim, 300 * SECOND);
    sim_run_until(sim, sim->now + 60 * SECOND);
    check_at_rest(sim);
    uint64_t outages = plan.paths[0].outage_length + plan.paths[1].outage_length;
    sim_check(sim, sim->reconnections == 0 || outages > 2 * SECOND,
              "a connection ended without cause");
    sim_free(sim);
    running_seed = 0;
}

static void every_flow_arrives_whole_and_all_is_released(void **state)
{
    (void)state;
    const char *only = getenv("SPATE_SIM_SEED");
    const char *count = getenv("SPATE_SIM_SEEDS");
    uint64_t first = only != NULL ? strtoull(only, NULL, 10) : 1;
    uint64_t seeds = count != NULL ? strtoull(count, NULL, 10) : SEEDS;
    for (uint64_t i = 0; i < (only != NULL ? 1 : seeds); i++)
        run_seed(first + i);
}

/* For a crash or a failed assertion, which know nothing of seeds. */
static void name_seed(void)
{
    if (running_seed != 0)
        print_error("replay with SPATE_SIM_SEED=%" PRIu64 "\n", running_seed);
}

static void name_seed_on_abort(int signal_number)
{
    (void)signal_number;
    name_seed();
}

int main(void)
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_set_death_callback(name_seed);
#endif
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = name_seed_on_abort}, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_flow_arrives_whole_and_all_is_released),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    name_seed();
    return failures;
}
