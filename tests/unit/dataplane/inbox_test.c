#include "dataplane/inbox.h"
#include "tests/unit/dataplane/testing.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    POSTERS = 3,
    COMMANDS = 20000, /* each; many times what the ring holds */
};

struct poster {
    struct inbox *inbox;
    unsigned ran;
    struct numbered {
        struct command command;
        struct poster *poster;
    } commands[COMMANDS];
};

static void run_in_order(struct command *command)
{
    struct poster *poster = ((struct numbered *)command)->poster;
    assert_ptr_equal(command, &poster->commands[poster->ran++]);
}

static void run_last(struct command *command)
{
    assert_int_equal(((struct numbered *)command)->poster->ran++, COMMANDS);
}

static void *post_all(void *argument)
{
    struct poster *poster = argument;
    for (unsigned i = 0; i < COMMANDS; i++) {
        poster->commands[i] = (struct numbered){.command.run = run_in_order, .poster = poster};
        inbox_post(poster->inbox, &poster->commands[i].command);
        inbox_ring(poster->inbox, true);
    }
    return NULL;
}

static bool is_rung(const struct inbox *inbox, int milliseconds)
{
    struct pollfd doorbell = {.fd = inbox_doorbell(inbox), .events = POLLIN};
    return poll(&doorbell, 1, milliseconds) == 1;
}

static void a_full_ring_neither_drops_nor_blocks_nor_reorders(void **state)
{
    struct poster *poster = calloc(1, sizeof(*poster));
    poster->inbox = *state;
    post_all(poster);
    assert_false(inbox_may_sleep(*state, INBOX_ASLEEP));
    inbox_woke(*state, false);

    /* The ring has room again, but a newcomer must not overtake those that wait for it. */
    inbox_run(*state);
    struct numbered last = {.command.run = run_last, .poster = poster};
    inbox_post(*state, &last.command);
    inbox_drain(*state);
    assert_int_equal(poster->ran, COMMANDS + 1);
    free(poster);
}

static void a_sleeping_core_misses_no_command(void **state)
{
    struct poster *posters = calloc(POSTERS, sizeof(*posters));
    pthread_t threads[POSTERS];
    for (int i = 0; i < POSTERS; i++) {
        posters[i].inbox = *state;
        pthread_create(&threads[i], NULL, post_all, &posters[i]);
    }
    for (int i = 0; i < POSTERS; i++) {
        while (posters[i].ran < COMMANDS) {
            bool sleeps = inbox_may_sleep(*state, INBOX_ASLEEP);
            assert_true(!sleeps || is_rung(*state, 30000));
            inbox_woke(*state, sleeps);
            inbox_run(*state);
        }
        pthread_join(threads[i], NULL);
    }
    free(posters);
}

static bool rings(struct inbox *inbox, enum inbox_sleep depth, bool urgent)
{
    assert_true(inbox_may_sleep(inbox, depth));
    inbox_ring(inbox, urgent);
    bool rung = is_rung(inbox, 0);
    inbox_woke(inbox, rung);
    return rung;
}

static void the_doorbell_rings_only_when_it_must(void **state)
{
    assert_true(rings(*state, INBOX_ASLEEP, false));
    assert_false(rings(*state, INBOX_NAPPING, false));
    assert_true(rings(*state, INBOX_NAPPING, true));
    assert_false(rings(*state, INBOX_AWAKE, true));
}

static int make_inbox(void **state)
{
    *state = inbox_new();
    return *state == NULL;
}

static int free_inbox(void **state)
{
    inbox_free(*state);
    return 0;
}

#define INBOX_TEST(test) cmocka_unit_test_setup_teardown(test, make_inbox, free_inbox)

int main(void)
{
    const struct CMUnitTest tests[] = {
        INBOX_TEST(a_full_ring_neither_drops_nor_blocks_nor_reorders),
        INBOX_TEST(a_sleeping_core_misses_no_command),
        INBOX_TEST(the_doorbell_rings_only_when_it_must),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
