/* The memory that buckets share. A wait that should not happen hangs the test. */
#include "controlplane/store/s3/budget.h"
#include "controlplane/store/store.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    LIMIT = 1000,
    THREADS = 8,
    ROUNDS = 2000,
    STEP = 300,
};

static size_t fill(struct budget_account *account)
{
    size_t taken = 0;
    while (budget_try(account, 1))
        taken++;
    return taken;
}

static void a_stuck_account_leaves_room_for_others(void **state)
{
    (void)state;
    struct budget_account stuck = {0};
    struct budget_account other = {0};
    size_t first = fill(&stuck);
    size_t second = fill(&other);
    assert_in_range(first, LIMIT * 4 / 5, LIMIT * 4 / 5 + 1);
    assert_in_range(second, LIMIT / 7, LIMIT - first);
    budget_give(&stuck, first);
    budget_give(&other, second);
}

static void nothing_waits_for_what_is_not_its_own_and_draining(void **state)
{
    (void)state;
    struct budget_account stuck = {0};
    struct budget_account other = {0};
    budget_force(&stuck, LIMIT);
    budget_drain(&stuck, LIMIT);
    budget_take(&other, LIMIT);
    budget_take(&other, LIMIT);
    assert_false(budget_try(&other, 1));
    budget_give(&other, 2 * (size_t)LIMIT);
    budget_drained(&stuck, LIMIT);
    assert_true(budget_try(&other, 1));
    budget_give(&other, 1);
}

struct crowd {
    struct budget_account account;
    atomic_size_t held;
    atomic_bool went_over;
};

static void *take_turns(void *context)
{
    struct crowd *crowd = context;
    for (int i = 0; i < ROUNDS; i++) {
        budget_take(&crowd->account, STEP);
        if (atomic_fetch_add(&crowd->held, STEP) + STEP > LIMIT)
            crowd->went_over = true;
        if (i % (ROUNDS / 10) == 0)
            g_usleep(1000);
        crowd->held -= STEP;
        budget_give(&crowd->account, STEP);
    }
    return NULL;
}

static void takers_wait_while_something_drains(void **state)
{
    (void)state;
    struct crowd crowd = {0};
    GThread *threads[THREADS];
    budget_force(&crowd.account, 1);
    budget_drain(&crowd.account, 1);
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = g_thread_new("taker", take_turns, &crowd);
    for (size_t i = 0; i < THREADS; i++)
        g_thread_join(threads[i]);
    assert_false(crowd.went_over);
    budget_drained(&crowd.account, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stuck_account_leaves_room_for_others),
        cmocka_unit_test(nothing_waits_for_what_is_not_its_own_and_draining),
        cmocka_unit_test(takers_wait_while_something_drains),
    };
    store_set_memory(LIMIT);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
