/* What stream.h promises. Each test runs over a link, over several cores, and on one site. */
#include "dataplane/memory.h"
#include "nic/runtime.h"
#include "tests/unit/dataplane/test_site.h"

#include <string.h>
#include <unistd.h>

enum {
    FLOOD = 3 * TEST_BUDGET / CHUNK_CAPACITY
};

struct way {
    struct test_site *near;
    struct test_site *far;
    const char *peer;
    unsigned strands; /* each of which may hold a chunk beyond the budget */
    struct test_end *opener;
    struct test_end *taker;
};

static void open_pair(const struct way *way, struct test_end **opener, struct test_end **taker)
{
    *opener = test_open(way->near, way->peer, "hello");
    *taker = test_accept(test_arrival(way->far));
}

static int make_way(void **state, bool linked, unsigned cores)
{
    struct way *way = memory_zeroed(sizeof(*way));
    way->near = test_site_new("near", cores);
    way->strands = cores;
    way->far = linked ? test_site_new("far", cores > 1 ? cores + 1 : 1) : way->near;
    if (linked) {
        way->peer = "far";
        test_link(way->near, way->far);
    }
    open_pair(way, &way->opener, &way->taker);
    *state = way;
    return 0;
}

static int over_a_link(void **state)
{
    return make_way(state, true, 1);
}

static int over_several_cores(void **state)
{
    return make_way(state, true, 3);
}

static int on_one_site(void **state)
{
    return make_way(state, false, 1);
}

static int free_way(void **state)
{
    struct way *way = *state;
    test_close(way->opener, "");
    test_close(way->taker, "");
    if (way->far != way->near)
        test_site_free(way->far);
    test_site_free(way->near);
    free(way);
    return 0;
}

/* Once a message has come back on `way`, both cores have seen the calls made before. */
static void round_trip(struct way *way)
{
    test_transfer(way->near, way->opener, way->taker, 1);
    test_transfer(way->far, way->taker, way->opener, 1);
}

static void messages_arrive_whole_and_in_order_both_ways(void **state)
{
    struct way *way = *state;
    assert_string_equal(way->taker->greeting, "hello");
    assert_string_equal(way->taker->peer, way->peer == NULL ? "" : "near");
    test_transfer(way->near, way->opener, way->taker, 400);
    test_transfer(way->far, way->taker, way->opener, 100);
}

static void a_stalled_stream_is_bounded_and_holds_up_no_other(void **state)
{
    struct way *way = *state;
    struct test_end *sender;
    struct test_end *stalled;
    open_pair(way, &sender, &stalled);
    for (uint32_t i = 0; i < FLOOD; i++)
        stream_send(sender->stream, test_message(way->near, i, CHUNK_PAYLOAD));
    stream_want_room(sender->stream, CHUNK_CAPACITY);

    test_transfer(way->near, way->opener, way->taker, 600);
    assert_in_range(stalled->heard, 1, way->strands + TEST_BUDGET / CHUNK_CAPACITY);
    assert_int_equal(stream_room(sender->stream), 0);
    assert_int_equal(sender->rooms, 0);

    for (uint32_t i = 0; i < FLOOD; i++)
        test_expect(stalled, i, CHUNK_PAYLOAD);
    test_wait_for(&sender->rooms, 1);
    round_trip(way);
    assert_int_equal(sender->rooms, 1);
    test_close(sender, "");
    test_close(stalled, "");
}

static void streams_move_when_stalled_ones_hold_the_budget(void **state)
{
    enum {
        STALLED = 40
    };
    struct way *way = *state;
    struct test_end *senders[STALLED];
    struct test_end *stalled[STALLED];
    struct chunk *message = test_message(way->near, 0, CHUNK_PAYLOAD);
    for (int i = 0; i < STALLED; i++) {
        open_pair(way, &senders[i], &stalled[i]);
        for (int j = 0; j < FLOOD; j++)
            stream_send(senders[i]->stream, chunk_ref(message));
        test_wait_for(&stalled[i]->heard, 1);
    }
    chunk_unref(message);
    test_transfer(way->near, way->opener, way->taker, 100);

    unsigned held = 0;
    for (int i = 0; i < STALLED; i++) {
        held += stalled[i]->heard;
        test_close(senders[i], "");
        test_close(stalled[i], "");
    }
    assert_in_range(held, STALLED, STALLED * way->strands + TEST_BUDGET / CHUNK_CAPACITY);
}

static void short_messages_do_not_keep_full_buffers(void **state)
{
    struct way *way = *state;
    for (uint32_t i = 0; i < 100; i++) {
        struct chunk *message = test_message(way->near, i, CHUNK_PAYLOAD);
        message->length = 200;
        stream_send(way->opener->stream, message);
    }
    assert_int_equal(chunk_pool_bytes(dataplane_send_pool(way->near->dataplane)), CHUNK_CAPACITY);
    for (uint32_t i = 0; i < 100; i++)
        test_expect(way->taker, i, 200);
}

static void room_comes_when_all_is_sent_however_much_was_wanted(void **state)
{
    struct way *way = *state;
    assert_true(stream_room(way->opener->stream) >= CHUNK_CAPACITY);
    test_wait_for_room(way->opener, SIZE_MAX);
    stream_send(way->opener->stream, test_message(way->near, 7, CHUNK_CAPACITY));
    test_wait_for_room(way->opener, SIZE_MAX);
    assert_true(stream_room(way->opener->stream) >= CHUNK_CAPACITY);
    test_expect(way->taker, 7, CHUNK_CAPACITY);
}

static void events_wait_for_the_accept(void **state)
{
    struct way *way = *state;
    struct test_end *early = test_open(way->near, way->peer, "");
    stream_send(early->stream, test_message(way->near, 1, 10));
    stream_send(early->stream, test_message(way->near, 2, 20));
    test_wait_for_room(early, SIZE_MAX);
    test_close(early, "gone already");
    round_trip(way);

    struct test_end *late = test_accept(test_arrival(way->far));
    test_expect(late, 1, 10);
    test_expect(late, 2, 20);
    test_expect_end(late, STREAM_REFUSED, "gone already");
    stream_send(late->stream, test_message(way->far, 3, CHUNK_PAYLOAD));
    test_close(late, "");
}

static void a_stream_can_be_refused_as_it_is_announced(void **state)
{
    struct way *way = *state;
    struct test_end *end = test_open(way->near, way->peer, "refuse me");
    stream_send(end->stream, test_message(way->near, 0, CHUNK_PAYLOAD));
    test_expect_end(end, STREAM_REFUSED, "refused at the door");
    test_close(end, "");
}

static void the_longest_greeting_passes_and_a_long_reason_is_cut(void **state)
{
    struct way *way = *state;
    char text[STREAM_GREETING_MAX + 1] = "";
    memset(text, 'x', STREAM_GREETING_MAX);
    struct test_end *opener = test_open(way->near, way->peer, text);
    struct test_end *taker = test_arrival(way->far);
    assert_string_equal(taker->greeting, text);
    test_close(taker, text);
    text[STREAM_REASON_MAX - 1] = '\0';
    test_expect_end(opener, STREAM_REFUSED, text);
    test_close(opener, "");
}

/* More rounds than a link has channels, so each close must also free its channel. */
static void closing_races_with_delivery(void **state)
{
    struct way *way = *state;
    for (uint32_t round = 0; round < 1200; round++) {
        struct test_end *ends[2];
        open_pair(way, &ends[0], &ends[1]);
        for (uint32_t i = 0; i < 8; i++) {
            stream_send(ends[0]->stream, test_message(way->near, i, 20000));
            stream_send(ends[1]->stream, test_message(way->far, i, 100));
        }
        stream_want_room(ends[0]->stream, SIZE_MAX);
        test_wait_for(&ends[round % 2]->heard, round % 5);
        test_close(ends[round % 2], "first");
        if (round % 3 == 0)
            test_expect_end(ends[1 - round % 2], STREAM_REFUSED, "first");
        test_close(ends[1 - round % 2], "second");
    }
    test_transfer(way->near, way->opener, way->taker, 50);
}

static void stopping_loses_streams_which_still_take_calls(void **state)
{
    struct way *way = *state;
    round_trip(way);
    for (uint32_t i = 0; i < FLOOD; i++)
        stream_send(way->opener->stream, test_message(way->near, i, CHUNK_PAYLOAD));
    dataplane_stop(way->near->dataplane);
    assert_int_equal(way->opener->last_events, 1);
    test_expect_end(way->opener, STREAM_LOST, "stopping");
    stream_send(way->opener->stream, test_message(way->near, 0, CHUNK_PAYLOAD));
    stream_want_room(way->opener->stream, 1);

    struct test_end *late = test_open(way->near, way->peer, "late");
    test_expect_end(late, STREAM_LOST, "stopping");
    test_close(late, "");
}

/* Pauses of many lengths find the cores asleep, napping, and on their way to either. */
static void pushed_messages_arrive_whatever_the_core_is_doing(void **state)
{
    struct way *way = *state;
    for (uint32_t round = 0; round < 300; round++) {
        uint32_t length = round % 7 == 0 ? CHUNK_PAYLOAD : 1 + round * 13;
        stream_queue(way->opener->stream, test_message(way->near, round, length));
        stream_queue(way->opener->stream, test_message(way->near, ~round, 9));
        stream_push(way->opener->stream);
        test_expect(way->taker, round, length);
        test_expect(way->taker, ~round, 9);
        stream_queue(way->taker->stream, test_message(way->far, round, 5));
        stream_push(way->taker->stream);
        test_expect(way->opener, round, 5);
        usleep(round % 50 == 0 ? 5000 : round % 3 * 50);
    }
}

#define ONE_WAY(test, way)                        \
    {                                             \
#test " " #way, test, way, free_way, NULL \
    }
#define ALL_WAYS(test) \
    ONE_WAY(test, over_a_link), ONE_WAY(test, over_several_cores), ONE_WAY(test, on_one_site)

static void a_message_to_this_site_is_not_copied(void **state)
{
    struct way *way = *state;
    struct chunk *message = test_message(way->near, 0, CHUNK_PAYLOAD);
    stream_send(way->opener->stream, message);
    assert_ptr_equal(test_take(way->taker), message);
    chunk_unref(message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ALL_WAYS(messages_arrive_whole_and_in_order_both_ways),
        ALL_WAYS(pushed_messages_arrive_whatever_the_core_is_doing),
        ALL_WAYS(a_stalled_stream_is_bounded_and_holds_up_no_other),
        ALL_WAYS(streams_move_when_stalled_ones_hold_the_budget),
        ALL_WAYS(short_messages_do_not_keep_full_buffers),
        ALL_WAYS(room_comes_when_all_is_sent_however_much_was_wanted),
        ALL_WAYS(events_wait_for_the_accept),
        ALL_WAYS(a_stream_can_be_refused_as_it_is_announced),
        ALL_WAYS(the_longest_greeting_passes_and_a_long_reason_is_cut),
        ALL_WAYS(closing_races_with_delivery),
        ALL_WAYS(stopping_loses_streams_which_still_take_calls),
        cmocka_unit_test_setup_teardown(a_message_to_this_site_is_not_copied, on_one_site,
                                        free_way),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    runtime_stop();
    return failed;
}
