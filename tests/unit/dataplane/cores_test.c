/* Links of several connections, between real data planes. stream_test.c has their streams. */
#include "dataplane/braid.h"
#include "dataplane/clock.h"
#include "dataplane/link/connection.h"
#include "dataplane/memory.h"
#include "nic/runtime.h"
#include "tests/unit/dataplane/test_site.h"

#include <unistd.h>

enum {
    NEAR_CORES = 4,
    FAR_CORES = 3,
    TASK = 7,
};

struct sites {
    struct test_site *near;
    struct test_site *far;
    struct test_end *from;
    struct test_end *to;
};

static int make_sites(void **state)
{
    struct sites *sites = *state = memory_zeroed(sizeof(*sites));
    sites->near = test_site_new("near", NEAR_CORES);
    sites->far = test_site_new("far", FAR_CORES);
    return 0;
}

static int free_sites(void **state)
{
    struct sites *sites = *state;
    test_close(sites->from, "");
    if (sites->to != NULL)
        test_close(sites->to, "");
    test_site_free(sites->near);
    test_site_free(sites->far);
    free(sites);
    return 0;
}

static void link_and_open(struct sites *sites)
{
    test_link(sites->near, sites->far);
    sites->from = test_open(sites->near, "far", "");
    sites->to = test_accept(test_arrival(sites->far));
}

static void send_and_expect(const struct sites *sites, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        stream_send(sites->from->stream, test_message(sites->near, i, CHUNK_PAYLOAD));
    for (uint32_t i = 0; i < count; i++)
        test_expect(sites->to, i, CHUNK_PAYLOAD);
}

static struct link_statistics statistics_of(const struct sites *sites)
{
    return dataplane_link_statistics(sites->near->dataplane, "far");
}

/* A core enters its totals after its turn, which the other end may be quicker than. */
static struct link_statistics wait_for_bytes(const struct sites *sites, unsigned index,
                                             uint64_t least)
{
    for (int attempt = 0; statistics_of(sites).connections[index].sent_bytes < least; attempt++) {
        assert_in_range(attempt, 0, 30000);
        usleep(1000);
    }
    return statistics_of(sites);
}

static void one_stream_uses_every_core_that_both_sites_have(void **state)
{
    struct sites *sites = *state;
    link_and_open(sites);
    send_and_expect(sites, 10 * FAR_CORES);

    for (unsigned i = 0; i < FAR_CORES; i++)
        wait_for_bytes(sites, i, 10 * CHUNK_PAYLOAD);
    struct link_statistics link = statistics_of(sites);
    assert_int_equal(link.connection_count, FAR_CORES);
    uint64_t sum = 0;
    for (unsigned i = 0; i < FAR_CORES; i++)
        sum += link.connections[i].sent_bytes;
    assert_int_equal(link.sent_bytes, sum);
    test_wait_for(&sites->near->confirmations, 1);
    assert_int_equal(sites->near->confirmations, 1);
}

static void one_silent_connection_keeps_the_link_and_its_streams_waiting(void **state)
{
    struct sites *sites = *state;
    struct link_setup setups[2][DATAPLANE_CORES_MAX];
    test_agree_all(sites->near, sites->far, setups);
    setups[1][1].receive_secret = setups[1][0].receive_secret;
    dataplane_connect(sites->far->dataplane, "near", setups[1]);
    dataplane_connect(sites->near->dataplane, "far", setups[0]);
    sites->from = test_open(sites->near, "far", "");
    for (uint32_t i = 0; i < FAR_CORES; i++)
        stream_send(sites->from->stream, test_message(sites->near, i, CHUNK_PAYLOAD));

    wait_for_bytes(sites, 0, CHUNK_PAYLOAD);
    struct link_statistics link = wait_for_bytes(sites, 2, CHUNK_PAYLOAD);
    assert_true(link.connections[0].is_confirmed && !link.connections[1].is_confirmed);
    assert_int_equal(sites->near->confirmations + sites->far->confirmations, 0);
    assert_int_equal(sites->far->arrived, 0);
}

/* The far site has heard of one core fewer, so its farewell leaves out the last connection. */
static void the_end_of_one_connection_ends_the_others_and_is_told_once(void **state)
{
    struct sites *sites = *state;
    struct link_setup setups[2][DATAPLANE_CORES_MAX];
    test_agree_all(sites->near, sites->far, setups);
    setups[1][0].theirs.cores = FAR_CORES - 1;
    dataplane_connect(sites->far->dataplane, "near", setups[1]);
    dataplane_connect(sites->near->dataplane, "far", setups[0]);
    sites->from = test_open(sites->near, "far", "");
    test_wait_for(&sites->far->confirmations, 1);

    dataplane_disconnect(sites->far->dataplane, "near", "");
    test_expect_end(sites->from, STREAM_LOST, "dropped the link");
    for (int attempt = 0; statistics_of(sites).connection_count > 0; attempt++) {
        assert_in_range(attempt, 0, 30000);
        usleep(1000);
    }
    assert_int_equal(sites->near->downs, 1);
    assert_string_equal(sites->near->down_reason, sites->from->reason);
}

/* The near site hears of one core only, so its streams are plain and it writes their heads. */
static void link_first_cores(const struct sites *sites)
{
    struct link_setup setups[2][DATAPLANE_CORES_MAX];
    test_agree_all(sites->near, sites->far, setups);
    setups[0][0].theirs.cores = 1;
    dataplane_connect(sites->far->dataplane, "near", setups[1]);
    dataplane_connect(sites->near->dataplane, "far", setups[0]);
}

static struct test_end *open_loose_strand(const struct sites *sites)
{
    struct test_end *end = test_open(sites->near, "far", "");
    stream_send(end->stream, test_message(sites->near, 0, BRAID_ID_SIZE));
    stream_send(end->stream, test_message(sites->near, 1, CHUNK_PAYLOAD));
    return end;
}

/* False as soon as any of it has to be sent again. */
static bool is_taken(const struct sites *sites, const struct test_end *end)
{
    uint64_t resent = statistics_of(sites).resent_bytes;
    for (int attempt = 0; stream_backlog(end->stream) > 0; attempt++) {
        if (statistics_of(sites).resent_bytes > resent)
            return false;
        assert_in_range(attempt, 0, 60000);
        usleep(1000);
    }
    return true;
}

static void strands_that_stay_loose_are_not_taken_without_end(void **state)
{
    struct sites *sites = *state;
    struct test_end *ends[2 * LOOSE_COST_MAX / CHUNK_PAYLOAD];
    size_t count = 0;
    link_first_cores(sites);
    while (is_taken(sites, sites->from = open_loose_strand(sites))) {
        assert_true(count < sizeof(ends) / sizeof(ends[0]));
        ends[count++] = sites->from;
    }
    while (count > 0)
        test_close(ends[--count], "");
    while (!is_taken(sites, sites->from))
        assert_in_range(count++, 0, 60000);
}

static void a_strand_with_a_bad_head_is_refused(void **state)
{
    static const uint32_t lengths[] = {BRAID_ID_SIZE - 1, BRAID_ID_SIZE + STREAM_GREETING_MAX + 1,
                                       CHUNK_CAPACITY};
    struct sites *sites = *state;
    link_first_cores(sites);
    /* This one is still loose when the link ends. */
    sites->from = open_loose_strand(sites);

    for (size_t i = 0; i < sizeof(lengths) / sizeof(lengths[0]); i++) {
        struct test_end *end = test_open(sites->near, "far", "");
        stream_send(end->stream, test_message(sites->near, 0, lengths[i]));
        stream_send(end->stream, test_message(sites->near, 1, 100));
        test_expect_end(end, STREAM_REFUSED, "without a greeting");
        test_close(end, "");
    }
    assert_int_equal(sites->far->arrived, 0);
}

static void a_new_link_replaces_every_connection(void **state)
{
    struct sites *sites = *state;
    link_and_open(sites);
    struct test_end *old[] = {sites->from, sites->to};
    link_and_open(sites);
    for (int i = 0; i < 2; i++) {
        test_expect_end(old[i], STREAM_LOST, "anew");
        test_close(old[i], "");
    }
    send_and_expect(sites, 2 * FAR_CORES);
    assert_int_equal(sites->near->downs + sites->far->downs, 0);
}

/* A slow machine only makes it take longer. tests/unit/link/sharing_test.c has the precision. */
static void expect_limit_in_total(struct sites *sites, struct rate_limit limit)
{
    link_and_open(sites);
    dataplane_set_limits(sites->near->dataplane, &limit, 1);
    stream_join_task(sites->from->stream, TASK);
    uint64_t began = clock_now();
    send_and_expect(sites, 2 * FAR_CORES);
    double seconds = (double)(clock_now() - began) / CLOCK_SECOND;
    assert_true(seconds * (double)limit.rate > 0.85 * 2 * FAR_CORES * CHUNK_PAYLOAD);
}

static void a_peers_limit_holds_for_all_cores_together(void **state)
{
    expect_limit_in_total(*state, (struct rate_limit){.peer = "far", .rate = 4 << 20});
}

static void a_tasks_limit_holds_for_all_cores_together(void **state)
{
    expect_limit_in_total(*state, (struct rate_limit){.task = TASK, .rate = 4 << 20});
}

#define SITES_TEST(test) cmocka_unit_test_setup_teardown(test, make_sites, free_sites)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SITES_TEST(one_stream_uses_every_core_that_both_sites_have),
        SITES_TEST(one_silent_connection_keeps_the_link_and_its_streams_waiting),
        SITES_TEST(the_end_of_one_connection_ends_the_others_and_is_told_once),
        SITES_TEST(strands_that_stay_loose_are_not_taken_without_end),
        SITES_TEST(a_strand_with_a_bad_head_is_refused),
        SITES_TEST(a_new_link_replaces_every_connection),
        SITES_TEST(a_peers_limit_holds_for_all_cores_together),
        SITES_TEST(a_tasks_limit_holds_for_all_cores_together),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    runtime_stop();
    return failed;
}
