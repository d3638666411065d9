/* What the connections of one link have in common: a limit, in virtual time, and a budget. */
#include "dataplane/link/budget.h"
#include "dataplane/link/throttle.h"
#include "dataplane/link/tuning.h"
#include "tests/unit/dataplane/testing.h"

enum {
    SHARERS = 4,
    PACKET = 1500,
    SLOW = 12500,
    FAST = 50 * 1000 * 1000,
};

static const uint64_t SPAN = 5 * SECOND;

struct sharers {
    struct throttle_clock clock;
    struct throttle throttles[SHARERS];
    uint64_t now;
    uint64_t sent[SHARERS];
};

static void set_rate(struct sharers *sharers, uint64_t rate)
{
    for (unsigned i = 0; i < SHARERS; i++) {
        sharers->throttles[i].clock = &sharers->clock;
        throttle_set_rate(&sharers->throttles[i], sharers->now, rate);
    }
}

/* The first `busy` send whenever they may. Returns their total. */
static uint64_t send_for_a_span(struct sharers *sharers, unsigned busy)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < SHARERS; i++)
        sharers->sent[i] = 0;
    for (uint64_t end = sharers->now + SPAN; sharers->now < end;) {
        uint64_t next = end;
        for (unsigned i = 0; i < busy; i++) {
            struct throttle *throttle = &sharers->throttles[i];
            for (throttle_advance(throttle, sharers->now); !throttle->is_shut; total += PACKET) {
                assert_true(throttle_allowance(throttle, sharers->now) >= PACKET);
                throttle_spend(throttle, PACKET);
                sharers->sent[i] += PACKET;
            }
            next = lesser(next, throttle_opening_time(throttle));
        }
        assert_true(next > sharers->now);
        sharers->now = next;
    }
    return total;
}

static void expect_near(uint64_t bytes, uint64_t rate)
{
    uint64_t due = rate * (SPAN / SECOND);
    /* One that falls idle leaves a booking unused. */
    uint64_t margin = due / 100 + 2 * PACKET;
    assert_in_range(bytes, due - margin, due + margin);
}

static void a_limit_is_shared_equally_by_those_that_are_busy(void **state)
{
    (void)state;
    static const uint64_t rates[] = {SLOW, FAST, SLOW};
    struct sharers sharers = {.now = SECOND};
    for (size_t step = 0; step < sizeof(rates) / sizeof(rates[0]); step++) {
        set_rate(&sharers, rates[step]);
        send_for_a_span(&sharers, SHARERS);
        for (unsigned busy = SHARERS; busy > 0; busy--) {
            expect_near(send_for_a_span(&sharers, busy), rates[step]);
            for (unsigned i = 0; i < busy; i++)
                expect_near(sharers.sent[i], rates[step] / busy);
        }
    }
}

static void a_raised_limit_does_not_wait_for_old_bookings(void **state)
{
    (void)state;
    struct sharers sharers = {.now = SECOND};
    set_rate(&sharers, SLOW);
    send_for_a_span(&sharers, SHARERS);
    set_rate(&sharers, FAST);
    expect_near(send_for_a_span(&sharers, SHARERS), FAST);
}

static void idle_time_is_not_saved_up(void **state)
{
    (void)state;
    struct sharers sharers = {.now = SECOND};
    set_rate(&sharers, FAST);
    send_for_a_span(&sharers, 0);
    expect_near(send_for_a_span(&sharers, SHARERS), FAST);
}

/* As on three cores, each of which looked at the budget before any took from it. */
static void holdings_that_were_allowed_apart_stay_within_the_budget(void **state)
{
    (void)state;
    struct budget budget = {.limit = 64 << 20};
    size_t allowed = budget_allows(&budget, 0, 0);
    size_t held[3] = {0};
    for (int i = 0; i < 3; i++)
        budget_hold(&budget, &held[i], allowed);
    assert_int_equal(held[1], allowed);
    assert_in_range(held[2], WIRE_INITIAL_CREDIT, allowed - 1);
    assert_int_equal(budget.reserved, budget.limit);
    for (int i = 0; i < 3; i++)
        budget_hold(&budget, &held[i], 0);
    assert_int_equal(budget.reserved, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_limit_is_shared_equally_by_those_that_are_busy),
        cmocka_unit_test(a_raised_limit_does_not_wait_for_old_bookings),
        cmocka_unit_test(idle_time_is_not_saved_up),
        cmocka_unit_test(holdings_that_were_allowed_apart_stay_within_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
