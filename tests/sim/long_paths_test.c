/*
 * The figures for long paths. So that they are quick to take, the plans are hollow and this program
 * stands in for the cipher; the rest of both ends is real. Shares are of the link's rate in
 * Ethernet frames, so 94.5% is full. SPATE_SIM_SEED=N takes them with another seed.
 */
#include "crypto/gcm.h"
#include "tests/sim/sim.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum {
    FRAMING = 14 + 20 + 8,
    /* Each budget is a quarter of --memory. */
    DEFAULT_BUDGET = 64 << 20,
    LINKS = 5,
};

/* Under the sanitizers, a sample of the cases is enough to reach all of the code. */
#ifdef __SANITIZE_ADDRESS__
static const unsigned STRIDE = 7;
#else
static const unsigned STRIDE = 1;
#endif

static const unsigned ROUND_TRIPS[] = {20, 80, 250}; /* ms */

const char *gcm_start(void)
{
    return NULL;
}

void gcm_expand(struct gcm_key *key, const uint8_t bytes[GCM_KEY_SIZE])
{
    (void)key;
    (void)bytes;
}

/* Frames are sealed in place, so only a channel's opening needs copying. */
void gcm_encrypt(const struct gcm_key *key, const struct gcm_message *message)
{
    (void)key;
    if (message->size > 0 && message->size <= WIRE_OPENING_MAX)
        memmove(message->output, message->input, message->size);
}

bool gcm_decrypt(const struct gcm_key *key, const struct gcm_message *message)
{
    gcm_encrypt(key, message);
    return true;
}

/* Percentages: of the link's rate, of the packets offered to it, and of the base round trip. */
struct figures {
    double share;
    double neighbour_share;
    double overflow;
    double mean_wait;
    double longest_wait;
};

static struct sim_plan long_path(double megabits, unsigned milliseconds, double loss)
{
    const char *seed = getenv("SPATE_SIM_SEED");
    struct sim_plan plan = sim_plan_for(megabits, milliseconds * MILLISECOND);
    plan.seed = seed != NULL ? strtoull(seed, NULL, 10) : 1;
    plan.hollow = true;
    plan.budget = DEFAULT_BUDGET;
    plan.wake_delay = 100 * MICROSECOND;
    for (unsigned i = 0; i < 2; i++) {
        plan.paths[i].framing = FRAMING;
        plan.paths[i].loss = loss;
    }
    return plan;
}

static void restart_counts(struct sim_path *path)
{
    path->waits = (struct sim_waits){0};
    path->offered = path->overflowed = 0;
}

static double overflow_of(const struct sim_path *path)
{
    return 100.0 * (double)path->overflowed / (double)path->offered;
}

static double mean_wait_of(const struct sim_path *path)
{
    return 100.0 * (double)path->waits.total / (double)(path->waits.count * 2 * path->shape.delay);
}

static struct figures measure(const struct sim_plan *plan, double from_second, double to_second)
{
    struct sim *sim = sim_start(plan);
    struct sim_path *path = &sim->paths[0];
    const uint64_t *received = &sim->flows[0].sides[1].received_bytes;
    sim_run_until(sim, from_second * SECOND);
    uint64_t received_before = *received;
    uint64_t delivered_before = sim->neighbour.delivered;
    restart_counts(path);
    sim_run_until(sim, to_second * SECOND);

    double capacity = path->shape.bits_per_second / 8 * (to_second - from_second);
    double round_trip = 2.0 * (double)path->shape.delay;
    struct figures figures = {
        .share = 100.0 * (double)(*received - received_before) / capacity,
        .neighbour_share = 100.0 * SIM_TCP_PAYLOAD *
                           (double)(sim->neighbour.delivered - delivered_before) / capacity,
        .overflow = overflow_of(path),
        .mean_wait = mean_wait_of(path),
        .longest_wait = 100.0 * (double)path->waits.longest / round_trip,
    };
    print_message("    %g Mbit/s, %g ms, %g%% loss: Spate %.1f%%, TCP %.1f%%; overflow %.2f%%; "
                  "queue %.0f%% of the round trip, at most %.0f%%\n",
                  path->shape.bits_per_second / 1e6, round_trip / MILLISECOND,
                  100 * path->shape.loss, figures.share, figures.neighbour_share, figures.overflow,
                  figures.mean_wait, figures.longest_wait);
    assert_int_equal(sim->reconnections, 0);
    sim_free(sim);
    return figures;
}

static void fills_500_megabits_whatever_the_delay_and_loss(void **state)
{
    (void)state;
    static const double losses[] = {0, 0.001, 0.01, 0.05};
    for (unsigned i = 0; i < 3 * 4; i += STRIDE) {
        unsigned round_trip = ROUND_TRIPS[i / 4];
        struct sim_plan plan = long_path(500, round_trip, losses[i % 4]);
        struct figures figures = measure(&plan, 0.02 * round_trip, 0.1 * round_trip);
        assert_true(figures.share >= (plan.paths[0].loss > 0.01 ? 85 : 90));
    }
}

/* A stream has 24 MiB then, which must also hold what waits for a lost packet. */
static void too_little_memory_only_slows_it(void **state)
{
    (void)state;
    struct sim_plan plan = long_path(500, 250, 0.01);
    plan.budget /= 2;
    assert_true(measure(&plan, 5, 12).share >= 50);
}

/* How many round trips longer 64 MiB take than they would on a link that was full throughout. */
static double cost_of_start_and_end(unsigned milliseconds, double loss)
{
    struct sim_plan plan = long_path(500, milliseconds, loss);
    plan.flows[0].start = SECOND;
    plan.flows[0].roles[0].messages = 256;
    struct sim *sim = sim_start(&plan);
    const struct sim_side *receiver = &sim->flows[0].sides[1];
    while (receiver->received < 256)
        sim_run_until(sim, sim->now + MILLISECOND);
    double full = (double)receiver->received_bytes / (0.946 * (1 - loss) * 500e6 / 8);
    double cost = ((double)sim->now / SECOND - 1 - full) * 1000 / milliseconds;
    print_message("    %u ms, %g%% loss: %.1f round trips\n", milliseconds, 100 * loss, cost);
    sim_free(sim);
    return cost;
}

static void loss_adds_little_to_the_start_and_the_end(void **state)
{
    (void)state;
    assert_true(cost_of_start_and_end(80, 0) < 6);
    assert_true(cost_of_start_and_end(80, 0.01) < 7.5);
    assert_true(cost_of_start_and_end(80, 0.05) < 9);
    assert_true(cost_of_start_and_end(250, 0.01) < 10);
}

static void fills_10_and_100_gigabits_at_200_ms(void **state)
{
    (void)state;
    struct sim_plan plan = long_path(10000, 200, 0);
    plan.paths[0].queue_bytes *= 2;
    plan.budget = (size_t)2 << 30;
    assert_true(measure(&plan, 3.8, 4.2).share >= 90);
    if (STRIDE > 1)
        return;

    plan = long_path(100000, 200, 0);
    plan.paths[0].queue_bytes *= 2;
    plan.datagram_limit = WIRE_DATAGRAM_MAX;
    plan.budget = (size_t)16 << 30;
    assert_true(measure(&plan, 4.0, 4.2).share >= 90);
}

static void alone_it_adds_under_half_a_round_trip(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 2 * 3; i += STRIDE) {
        struct sim_plan plan = long_path(i < 3 ? 10 : 500, ROUND_TRIPS[i % 3], 0);
        plan.paths[0].queue_bytes *= 10;
        struct figures figures = measure(&plan, 6, 14);
        assert_true(figures.share >= 90 && figures.mean_wait < 20 && figures.longest_wait < 50);
    }
}

/* Each of the two comes first in turn, and they are measured from 10 s after the other came. */
static void expect_sharing(enum sim_tcp_kind neighbour, double least_if_first,
                           double least_if_second)
{
    for (unsigned i = 0; i < 2 * 3; i += STRIDE) {
        unsigned round_trip = ROUND_TRIPS[i / 2];
        struct sim_plan plan = long_path(round_trip == 80 ? 500 : 100, round_trip, 0);
        plan.neighbour = neighbour;
        *(i % 2 == 0 ? &plan.neighbour_start : &plan.flows[0].start) = 5 * SECOND;
        struct figures figures = measure(&plan, 15, 30 + 0.1 * round_trip);
        assert_true(figures.neighbour_share >= 30);
        assert_true(figures.share >= (i % 2 == 0 ? least_if_first : least_if_second));
    }
}

static void cubic_keeps_its_share(void **state)
{
    (void)state;
    expect_sharing(SIM_CUBIC, 25, 20);
}

static void bbr_keeps_its_share(void **state)
{
    (void)state;
    expect_sharing(SIM_BBR, 10, 4);
}

struct crowd {
    double least_share; /* percentages: of an equal share, and then as in struct figures */
    double overflow;
    double mean_wait;
};

/* The links take their steps in a changing order. */
static void run_together(struct sim **sims, uint64_t until)
{
    for (uint64_t step = sims[0]->now / MILLISECOND; step <= until / MILLISECOND; step++) {
        for (unsigned i = 0; i < LINKS; i++)
            sim_run_until(sims[(step + i) % LINKS], step * MILLISECOND);
    }
}

/* Links on one bottleneck, as in a fan-out or with several cores, from 15 s to 25 s. */
static struct crowd measure_crowd(uint64_t between_starts, unsigned queue_round_trips)
{
    struct sim *sims[LINKS];
    uint64_t before[LINKS];
    for (unsigned i = 0; i < LINKS; i++) {
        struct sim_plan plan = long_path(200, 40, 0);
        plan.seed += i;
        plan.paths[0].queue_bytes *= queue_round_trips;
        plan.flows[0].start = i * between_starts;
        sims[i] = sim_start(&plan);
        sims[i]->paths[0].bottleneck = &sims[0]->paths[0];
    }
    struct sim_path *path = &sims[0]->paths[0];
    run_together(sims, 15 * SECOND);
    for (unsigned i = 0; i < LINKS; i++)
        before[i] = sims[i]->flows[0].sides[1].received_bytes;
    restart_counts(path);
    run_together(sims, 25 * SECOND);

    uint64_t least = NEVER;
    uint64_t total = 0;
    for (unsigned i = 0; i < LINKS; i++) {
        uint64_t bytes = sims[i]->flows[0].sides[1].received_bytes - before[i];
        least = lesser(least, bytes);
        total += bytes;
    }
    struct crowd crowd = {100.0 * LINKS * (double)least / (double)total, overflow_of(path),
                          mean_wait_of(path)};
    print_message("    the least gets %.0f%% of an equal share; overflow %.2f%%; queue %.0f%%\n",
                  crowd.least_share, crowd.overflow, crowd.mean_wait);
    for (unsigned i = 0; i < LINKS; i++)
        sim_free(sims[i]);
    return crowd;
}

/* Starts that follow closely make so much loss that each link takes the others for BBR. */
static void several_links_share_a_bottleneck_without_overrunning_it(void **state)
{
    (void)state;
    static const unsigned gaps[] = {360, 230, 1000}; /* ms */
    for (unsigned i = 0; i < 3; i += STRIDE) {
        struct crowd crowd = measure_crowd(gaps[i] * MILLISECOND, 1);
        assert_true(crowd.least_share >= 60 && crowd.overflow < 1);
    }
}

static void links_that_start_together_keep_a_deep_queue_short(void **state)
{
    (void)state;
    struct crowd crowd = measure_crowd(0, 10);
    assert_true(crowd.least_share >= 70 && crowd.mean_wait < 50);
}

static void runs_of_loss_jitter_and_reordering_cost_little(void **state)
{
    (void)state;
    static const struct sim_path_shape troubles[] = {
        {.loss = 0.01, .loss_run = 10},
        {.loss = 0.01, .loss_run = 100},
        {.jitter = 10 * MILLISECOND},
        {.reordering = 0.25},
        {.loss = 0.01, .jitter = 2 * MILLISECOND, .reordering = 0.01},
    };
    for (unsigned i = 0; i < sizeof(troubles) / sizeof(*troubles); i++) {
        struct sim_plan plan = long_path(500, 80, troubles[i].loss);
        plan.paths[0].loss_run = troubles[i].loss_run;
        plan.paths[0].jitter = troubles[i].jitter;
        plan.paths[0].reordering = troubles[i].reordering;
        plan.paths[0].reorder_delay = 10 * MILLISECOND;
        plan.paths[1] = plan.paths[0];
        plan.paths[0].queue_bytes *= 10;
        struct figures figures = measure(&plan, 2, 8);
        assert_true(figures.share >= 90 && figures.mean_wait < 50);
    }
}

static void runs_of_loss_and_reordering_fit_the_memory_at_250_ms(void **state)
{
    (void)state;
    struct sim_plan plan = long_path(500, 250, 0.01);
    plan.paths[0].loss_run = 10;
    plan.paths[0].reordering = 0.01;
    plan.paths[0].reorder_delay = 10 * MILLISECOND;
    assert_true(measure(&plan, 5, 15).share >= 85);
}

static void heavy_jitter_does_not_choke_it(void **state)
{
    (void)state;
    struct sim_plan plan = long_path(500, 20, 0.01);
    plan.paths[0].jitter = plan.paths[1].jitter = 20 * MILLISECOND;
    assert_true(measure(&plan, 3, 8).share >= 80);
    plan.paths[0].jitter = plan.paths[1].jitter = 100 * MILLISECOND;
    assert_true(measure(&plan, 4, 10).share >= 20);
}

static void ends_that_often_wait_for_a_cpu_keep_their_pace(void **state)
{
    (void)state;
    struct sim_plan plan = long_path(500, 20, 0.05);
    plan.stall_chance = 0.5;
    plan.longest_stall = 10 * MILLISECOND;
    assert_true(measure(&plan, 2, 6).share >= 85);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fills_500_megabits_whatever_the_delay_and_loss),
        cmocka_unit_test(too_little_memory_only_slows_it),
        cmocka_unit_test(loss_adds_little_to_the_start_and_the_end),
        cmocka_unit_test(fills_10_and_100_gigabits_at_200_ms),
        cmocka_unit_test(alone_it_adds_under_half_a_round_trip),
        cmocka_unit_test(cubic_keeps_its_share),
        cmocka_unit_test(bbr_keeps_its_share),
        cmocka_unit_test(several_links_share_a_bottleneck_without_overrunning_it),
        cmocka_unit_test(links_that_start_together_keep_a_deep_queue_short),
        cmocka_unit_test(runs_of_loss_jitter_and_reordering_cost_little),
        cmocka_unit_test(runs_of_loss_and_reordering_fit_the_memory_at_250_ms),
        cmocka_unit_test(heavy_jitter_does_not_choke_it),
        cmocka_unit_test(ends_that_often_wait_for_a_cpu_keep_their_pace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
