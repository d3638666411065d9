/* The model of a path, on which the simulator's figures and the lab's emulator both rest. */
#include "dataplane/link/tuning.h"
#include "tests/sim/sim_path.h"
#include "tests/sim/sim_tcp.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    LENGTH = 1000,
    MANY = 200000,
};

static const uint64_t DELAY = 40 * MILLISECOND;
static const uint64_t SERVICE = 8 * MICROSECOND; /* of LENGTH bytes */

static struct sim_path gigabit(void)
{
    return (struct sim_path){
        .shape = {.bits_per_second = 1e9, .queue_bytes = (size_t)10 * LENGTH, .delay = DELAY},
    };
}

static void a_burst_leaves_at_the_rate_and_its_tail_overflows(void **state)
{
    (void)state;
    struct sim_path path = gigabit();
    path.shape.framing = 42;
    for (unsigned i = 1; i <= 11; i++)
        assert_int_equal(sim_path_carry(&path, 0, LENGTH - 42), DELAY + i * SERVICE);
    assert_int_equal(sim_path_carry(&path, 0, LENGTH - 42), NEVER);
    assert_int_equal(path.overflowed, 1);
    assert_int_equal(path.waits.longest, 10 * SERVICE);
    assert_int_equal(path.waits.total / path.waits.count, 5 * SERVICE);
    assert_int_equal(sim_path_carry(&path, SECOND, LENGTH - 42), SECOND + DELAY + SERVICE);
}

static void a_black_hole_takes_only_what_is_too_long(void **state)
{
    (void)state;
    struct sim_path path = gigabit();
    path.shape.longest = LENGTH;
    assert_int_equal(sim_path_carry(&path, 0, LENGTH + 1), NEVER);
    assert_int_equal(sim_path_carry(&path, 0, LENGTH), DELAY + SERVICE);
}

static void loss_has_its_share_and_its_runs(void **state)
{
    (void)state;
    for (unsigned run = 1; run <= 10; run += 9) {
        struct sim_path path = gigabit();
        path.shape.loss = 0.05;
        path.shape.loss_run = run;
        unsigned lost = 0;
        unsigned runs = 0;
        bool was_lost = false;
        for (unsigned i = 0; i < MANY; i++) {
            bool is_lost = sim_path_carry(&path, i * SERVICE, LENGTH) == NEVER;
            lost += is_lost;
            runs += is_lost && !was_lost;
            was_lost = is_lost;
        }
        assert_in_range(lost, MANY * 45 / 1000, MANY * 55 / 1000);
        assert_in_range(lost, runs * run * 9 / 10, runs * run * 11 / 10);
    }
}

static void jitter_keeps_the_order_and_its_bounds(void **state)
{
    (void)state;
    struct sim_path path = gigabit();
    path.shape.jitter = MILLISECOND;
    uint64_t last = 0;
    uint64_t longest = 0;
    for (uint64_t now = 0; now < SECOND; now += SERVICE) {
        uint64_t arrival = sim_path_carry(&path, now, LENGTH);
        uint64_t plain = now + DELAY + SERVICE;
        assert_in_range(arrival, greater(last, plain), plain + MILLISECOND);
        longest = greater(longest, arrival - plain);
        last = arrival;
    }
    assert_in_range(longest, MILLISECOND * 9 / 10, MILLISECOND);
}

static void reordering_lets_others_pass_and_loses_nothing(void **state)
{
    (void)state;
    struct sim_path path = gigabit();
    path.shape.reordering = 0.1;
    path.shape.reorder_delay = 100 * SERVICE;
    for (unsigned number = 0; number < 10000; number++)
        sim_path_send(&path, number * SERVICE, (const uint8_t *)&number, sizeof(number));
    unsigned taken = 0;
    unsigned late = 0;
    unsigned newest = 0;
    for (; sim_path_next_arrival(&path) != NEVER; taken++) {
        struct sim_datagram datagram = sim_path_take(&path);
        unsigned number = *(const unsigned *)datagram.bytes;
        free(datagram.bytes);
        late += number < newest;
        newest = greater(newest, number);
        assert_in_range(newest - number, 0, 100);
    }
    assert_int_equal(taken, 10000);
    assert_in_range(late, 900, 1100);
    sim_path_clear(&path);
}

/* In Mbit/s, alone on 100 Mbit/s with a round trip of 80 ms and a queue as long. */
static unsigned tcp_rate(enum sim_tcp_kind kind, double loss)
{
    struct sim_path path = {
        .shape = {.bits_per_second = 1e8, .queue_bytes = 1000000, .delay = DELAY, .loss = loss},
    };
    struct sim_tcp tcp;
    sim_tcp_init(&tcp, kind, 0, 1);
    sim_tcp_run(&tcp, &path, DELAY, 30 * SECOND);
    sim_tcp_clear(&tcp);
    return tcp.delivered * SIM_TCP_PAYLOAD * 8 / 30 / 1000000;
}

/* At 1% loss, Mathis's formula gives 1.8 Mbit/s, while BBR hardly notices. */
static void the_models_of_tcp_behave_as_their_originals(void **state)
{
    (void)state;
    assert_in_range(tcp_rate(SIM_CUBIC, 0), 93, 98);
    assert_in_range(tcp_rate(SIM_CUBIC, 0.01), 1, 2);
    assert_in_range(tcp_rate(SIM_BBR, 0), 90, 98);
    assert_in_range(tcp_rate(SIM_BBR, 0.01), 87, 98);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_leaves_at_the_rate_and_its_tail_overflows),
        cmocka_unit_test(a_black_hole_takes_only_what_is_too_long),
        cmocka_unit_test(loss_has_its_share_and_its_runs),
        cmocka_unit_test(jitter_keeps_the_order_and_its_bounds),
        cmocka_unit_test(reordering_lets_others_pass_and_loses_nothing),
        cmocka_unit_test(the_models_of_tcp_behave_as_their_originals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
