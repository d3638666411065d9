#include "controlplane/task/governor.h"

#include "controlplane/loop/loop.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MIB ((size_t)1 << 20)
#define TICK MILLISECONDS(20)

/* In bytes a second. The data shrinks to a quarter. */
struct world {
    double link;
    double compressor;
    double source;
};

struct result {
    double content;
    unsigned switches;
};

static struct result live_in(struct governor *governor, struct world world, int64_t duration)
{
    struct result result = {0};

    for (int64_t time = 0; time < duration; time += TICK) {
        bool was_on = governor->is_on;
        double ratio = was_on ? 4 : 1;
        double rate = MIN(world.link * ratio, world.source);
        struct period period = {TICK, .bottleneck = BOTTLENECK_LINK};

        if (rate == world.source)
            period.bottleneck = BOTTLENECK_OTHER;
        if (was_on && world.compressor < rate) {
            rate = world.compressor;
            period.bottleneck = BOTTLENECK_COMPRESSION;
        }
        period.delivered = (uint64_t)(rate / ratio * TICK / SECONDS(1));
        governor_observe(governor, &period);
        result.content += rate * TICK / SECONDS(1);
        result.switches += governor->is_on != was_on;
    }
    return result;
}

static struct governor begin(enum compress_choice choice)
{
    struct governor governor;

    governor_init(&governor, choice, 1);
    return governor;
}

static const struct world SLOW_LINK = {12e6, 500e6, 5e9};
static const struct world FAST_LINK = {1e9, 500e6, 5e9};
static const struct world SLOW_SOURCE = {12e6, 500e6, 1e6};

static void a_slow_link_turns_it_on_at_once_and_for_good(void **state)
{
    struct governor governor = begin(COMPRESS_AUTO);

    (void)state;
    assert_false(governor.is_on);
    assert_int_equal(live_in(&governor, SLOW_LINK, MILLISECONDS(100)).switches, 1);
    assert_int_equal(live_in(&governor, SLOW_LINK, SECONDS(60)).switches, 0);
}

static void one_look_is_enough_only_at_a_distant_link(void **state)
{
    struct governor near = begin(COMPRESS_AUTO);
    struct governor distant = near;
    struct period period = {TICK, .bottleneck = BOTTLENECK_LINK, .round_trip = MILLISECONDS(20)};

    (void)state;
    governor_observe(&near, &period);
    period.least_round_trip = MILLISECONDS(20);
    governor_observe(&distant, &period);
    assert_false(near.is_on);
    assert_true(distant.is_on);
}

static void a_distant_link_starts_with_it_once(void **state)
{
    struct governor governor = begin(COMPRESS_AUTO);
    struct period period = {TICK, .bottleneck = BOTTLENECK_OTHER,
                            .least_round_trip = MILLISECONDS(20)};
    int64_t time_on = 0;

    (void)state;
    for (int64_t time = 0; time < SECONDS(10); time += TICK) {
        governor_observe(&governor, &period);
        time_on += governor.is_on ? TICK : 0;
    }
    assert_int_equal(time_on, SECONDS(1));
}

static void a_near_link_that_was_fast_must_stay_slow_for_a_while(void **state)
{
    struct governor governor = begin(COMPRESS_AUTO);

    (void)state;
    assert_int_equal(
        live_in(&governor, (struct world){75e6, 500e6, 5e9}, MILLISECONDS(300)).switches, 0);
    for (int spell = 0; spell < 10; spell++) {
        live_in(&governor, FAST_LINK, TICK);
        assert_int_equal(live_in(&governor, SLOW_LINK, SECONDS(1)).switches, 0);
    }

    struct governor limited = governor;

    governor_observe(&limited,
                     &(struct period){TICK, .bottleneck = BOTTLENECK_LINK, .is_limited = true});
    assert_true(limited.is_on);
    assert_int_equal(live_in(&governor, SLOW_LINK, SECONDS(1)).switches, 1);
}

static void the_effort_is_what_the_link_leaves_time_for(void **state)
{
    struct governor governor = begin(COMPRESS_ON);

    (void)state;
    assert_int_equal(governor_effort(&governor, 4 * MIB, MIB), EFFORT_FAST);
    live_in(&governor, SLOW_LINK, SECONDS(1));
    assert_int_equal(governor_effort(&governor, 4 * MIB, MIB), EFFORT_BEST);
    assert_int_equal(governor_effort(&governor, 0, MIB), EFFORT_GOOD);
    governor_observe(&governor, &(struct period){.round_trip = MILLISECONDS(350)});
    assert_int_equal(governor_effort(&governor, 4 * MIB, MIB), EFFORT_GOOD);
    live_in(&governor, (struct world){12e6, 20e6, 5e9}, MILLISECONDS(100));
    assert_int_equal(governor_effort(&governor, 0, MIB), EFFORT_FAST);
    live_in(&governor, (struct world){100e6, 500e6, 5e9}, SECONDS(5));
    assert_int_equal(governor_effort(&governor, 4 * MIB, MIB), EFFORT_GOOD);
    assert_int_equal(governor_effort(&governor, 4 * MIB, 4 * MIB), EFFORT_FAST);
}

static void a_fast_link_or_a_slow_source_leaves_it_off(void **state)
{
    struct governor governor = begin(COMPRESS_AUTO);

    (void)state;
    assert_int_equal(live_in(&governor, FAST_LINK, SECONDS(60)).switches, 0);
    assert_int_equal(live_in(&governor, SLOW_SOURCE, SECONDS(60)).switches, 0);
}

static void it_goes_off_when_the_link_is_no_longer_the_limit(void **state)
{
    const struct world *later[] = {&FAST_LINK, &SLOW_SOURCE};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(later); i++) {
        struct governor governor = begin(COMPRESS_AUTO);

        live_in(&governor, SLOW_LINK, SECONDS(10));
        assert_int_equal(live_in(&governor, *later[i], SECONDS(1)).switches, 1);
        assert_int_equal(live_in(&governor, *later[i], SECONDS(60)).switches, 0);
    }
}

/* Either way it keeps nearly all of the better rate, and tries the other ever more rarely. */
static void it_does_not_flap_when_compression_becomes_the_limit(void **state)
{
    const struct world worlds[] = {{200e6, 500e6, 5e9}, {200e6, 100e6, 5e9}};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(worlds); i++) {
        struct governor governor = begin(COMPRESS_AUTO);
        struct result result = live_in(&governor, worlds[i], SECONDS(120));

        assert_in_range(result.switches, 2, 16);
        assert_true(result.content > 0.98 * 120 * MAX(worlds[i].link, worlds[i].compressor));
    }
}

static void on_and_off_stay_so(void **state)
{
    struct governor on = begin(COMPRESS_ON);
    struct governor off = begin(COMPRESS_OFF);

    (void)state;
    live_in(&on, FAST_LINK, SECONDS(10));
    live_in(&off, SLOW_LINK, SECONDS(10));
    assert_true(on.is_on);
    assert_false(off.is_on);
    assert_int_equal(governor_backlog_max(&off), SIZE_MAX);
}

static void what_does_not_shrink_is_only_sampled(void **state)
{
    struct governor governor = begin(COMPRESS_ON);
    unsigned whole_tries = 0;

    (void)state;
    for (int i = 0; i < 100; i++) {
        governor_learn(&governor, CHUNK_PAYLOAD, CHUNK_PAYLOAD);
        whole_tries += governor_effort(&governor, 0, MIB) != EFFORT_SAMPLE;
    }
    assert_in_range(whole_tries, 1, 5);
    governor_learn(&governor, CHUNK_PAYLOAD, CHUNK_PAYLOAD / 2);
    assert_int_equal(governor_effort(&governor, 0, MIB), EFFORT_FAST);
}

static void auto_tries_it_only_now_and_then(void **state)
{
    struct governor governor = begin(COMPRESS_AUTO);
    unsigned tries = 0;

    (void)state;
    for (int i = 0; i < 1000; i++) {
        if (i % 10 == 0)
            live_in(&governor, SLOW_LINK, TICK);
        if (!governor_allows_try(&governor))
            continue;
        tries++;
        governor_learn(&governor, MIB, MIB);
    }
    assert_in_range(tries, 40, 60);
    governor_learn(&governor, MIB, MIB / 2);
    assert_true(governor_allows_try(&governor) && governor_allows_try(&governor));
}

static void on_a_fast_link_it_is_not_even_sampled(void **state)
{
    struct governor governor = begin(COMPRESS_AUTO);

    (void)state;
    live_in(&governor, SLOW_LINK, MILLISECONDS(100));
    governor_learn(&governor, CHUNK_PAYLOAD, CHUNK_PAYLOAD);
    assert_int_equal(live_in(&governor, (struct world){1e9, 5e9, 5e9}, SECONDS(1)).switches, 1);
}

static void the_backlog_is_curbed_only_briefly(void **state)
{
    struct governor governor = begin(COMPRESS_AUTO);

    (void)state;
    assert_true(governor_backlog_max(&governor) < 2 * MIB);
    governor_observe(&governor, &(struct period){MILLISECONDS(200), .bottleneck = BOTTLENECK_OTHER,
                                                 .was_curbed = true});
    assert_int_equal(governor_backlog_max(&governor), SIZE_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_link_turns_it_on_at_once_and_for_good),
        cmocka_unit_test(one_look_is_enough_only_at_a_distant_link),
        cmocka_unit_test(a_distant_link_starts_with_it_once),
        cmocka_unit_test(a_near_link_that_was_fast_must_stay_slow_for_a_while),
        cmocka_unit_test(the_effort_is_what_the_link_leaves_time_for),
        cmocka_unit_test(a_fast_link_or_a_slow_source_leaves_it_off),
        cmocka_unit_test(it_goes_off_when_the_link_is_no_longer_the_limit),
        cmocka_unit_test(it_does_not_flap_when_compression_becomes_the_limit),
        cmocka_unit_test(on_and_off_stay_so),
        cmocka_unit_test(what_does_not_shrink_is_only_sampled),
        cmocka_unit_test(auto_tries_it_only_now_and_then),
        cmocka_unit_test(on_a_fast_link_it_is_not_even_sampled),
        cmocka_unit_test(the_backlog_is_curbed_only_briefly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
