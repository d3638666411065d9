/* Links between real data planes: how they come and go, and what they count. */
#include "dataplane/link/connection.h"
#include "dataplane/memory.h"
#include "nic/runtime.h"
#include "tests/unit/dataplane/test_site.h"

#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

enum {
    TARGETS = 3
};

struct sites {
    struct test_site *source;
    struct test_site *targets[TARGETS];
    int socket; /* on loopback: a peer that never answers, or a place to catch datagrams */
    uint16_t socket_port;
};

struct pair {
    struct test_end *from;
    struct test_end *to;
};

static int make_sites(void **state)
{
    static const char *const names[TARGETS] = {"one", "two", "three"};
    struct sites *sites = memory_zeroed(sizeof(*sites));
    sites->source = test_site_new("source", 1);
    for (int i = 0; i < TARGETS; i++)
        sites->targets[i] = test_site_new(names[i], 1);

    struct sockaddr_storage address = test_loopback(0);
    struct sockaddr_in bound = {0};
    struct timeval patience = {.tv_sec = 30};
    sites->socket = socket(AF_INET, SOCK_DGRAM, 0);
    setsockopt(sites->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    assert_int_equal(bind(sites->socket, (struct sockaddr *)&address, sizeof(address)), 0);
    getsockname(sites->socket, (struct sockaddr *)&bound, &(socklen_t){sizeof(bound)});
    sites->socket_port = ntohs(bound.sin_port);
    *state = sites;
    return 0;
}

static int free_sites(void **state)
{
    struct sites *sites = *state;
    test_site_free(sites->source);
    for (int i = 0; i < TARGETS; i++)
        test_site_free(sites->targets[i]);
    close(sites->socket);
    free(sites);
    return 0;
}

static struct pair open_pair(struct test_site *source, struct test_site *target)
{
    struct test_end *from = test_open(source, target->name, "");
    return (struct pair){.from = from, .to = test_accept(test_arrival(target))};
}

static void close_pair(struct pair pair)
{
    test_close(pair.from, "");
    test_close(pair.to, "");
}

static void expect_refusals(struct test_site *site, const uint64_t expected[PACKET_REFUSALS])
{
    uint64_t counts[PACKET_REFUSALS];
    for (int attempt = 0; attempt < 10000; attempt++) {
        dataplane_refusals(site->dataplane, counts);
        if (memcmp(counts, expected, sizeof(counts)) == 0)
            return;
        usleep(1000);
    }
    for (int cause = 0; cause < PACKET_REFUSALS; cause++)
        if (counts[cause] != expected[cause])
            fail_msg("%s: %lu, not %lu", packet_refusal_name(cause), counts[cause],
                     expected[cause]);
}

static void a_stream_without_a_link_is_lost(void **state)
{
    struct sites *sites = *state;
    struct test_end *end = test_open(sites->source, "nobody", "");
    stream_send(end->stream, test_message(sites->source, 0, CHUNK_PAYLOAD));
    test_expect_end(end, STREAM_LOST, "no link");
    test_close(end, "");
    assert_int_equal(dataplane_link_statistics(sites->source->dataplane, "nobody").sent_bytes, 0);
}

static void a_stream_may_open_before_the_peer_has_connected(void **state)
{
    struct sites *sites = *state;
    struct test_site *target = sites->targets[0];
    struct link_setup setups[2];
    test_agree(sites->source, target, setups);
    dataplane_connect(sites->source->dataplane, target->name, &setups[0]);
    struct pair pair = {.from = test_open(sites->source, target->name, "")};
    stream_send(pair.from->stream, test_message(sites->source, 1, CHUNK_PAYLOAD));
    usleep(20000);
    assert_int_equal(sites->source->confirmations, 0);

    dataplane_connect(target->dataplane, "source", &setups[1]);
    pair.to = test_accept(test_arrival(target));
    test_expect(pair.to, 1, CHUNK_PAYLOAD);
    test_wait_for(&sites->source->confirmations, 1);
    test_wait_for(&target->confirmations, 1);
    assert_int_equal(sites->source->confirmed_id, setups[0].ours.connection_id);
    assert_int_equal(target->confirmed_id, setups[1].ours.connection_id);
    expect_refusals(target, (uint64_t[PACKET_REFUSALS]){0});
    close_pair(pair);
}

static void a_disconnect_loses_the_streams_at_both_ends(void **state)
{
    struct sites *sites = *state;
    struct test_site *target = sites->targets[0];
    test_link(sites->source, target);
    struct pair pair = open_pair(sites->source, target);
    test_transfer(sites->source, pair.from, pair.to, 10);
    test_wait_for(&target->confirmations, 1);

    dataplane_disconnect(sites->source->dataplane, target->name, "a private reason");
    test_expect_end(pair.from, STREAM_LOST, "a private reason");
    test_expect_end(pair.to, STREAM_LOST, "dropped the link");
    test_wait_for(&target->downs, 1);
    assert_int_equal(target->down_id, target->confirmed_id);
    assert_string_equal(target->down_reason, pair.to->reason);
    assert_int_equal(sites->source->downs, 0);
    close_pair(pair);
}

static void a_new_link_replaces_the_old_and_the_totals_add_up(void **state)
{
    struct sites *sites = *state;
    struct test_site *target = sites->targets[0];
    test_link(sites->source, target);
    struct pair old = open_pair(sites->source, target);
    stream_send(old.from->stream, test_message(sites->source, 0, CHUNK_PAYLOAD));
    test_expect(old.to, 0, CHUNK_PAYLOAD);

    test_link(sites->source, target);
    test_expect_end(old.from, STREAM_LOST, "anew");
    test_expect_end(old.to, STREAM_LOST, "anew");
    struct pair fresh = open_pair(sites->source, target);
    stream_send(fresh.from->stream, test_message(sites->source, 1, CHUNK_PAYLOAD));
    test_expect(fresh.to, 1, CHUNK_PAYLOAD);
    test_transfer(target, fresh.to, fresh.from, 1);
    test_transfer(sites->source, fresh.from, fresh.to, 1);

    struct link_statistics sent = dataplane_link_statistics(sites->source->dataplane, target->name);
    struct link_statistics received = dataplane_link_statistics(target->dataplane, "source");
    assert_in_range(sent.sent_bytes - sent.resent_bytes, 2 * CHUNK_PAYLOAD, 3 * CHUNK_PAYLOAD);
    assert_in_range(received.received_bytes, 2 * CHUNK_PAYLOAD,
                    3 * CHUNK_PAYLOAD + sent.resent_bytes);
    assert_true(sent.rtt_microseconds > 0);
    assert_in_range(sent.packet_size, WIRE_DATAGRAM_MIN, WIRE_DATAGRAM_MAX);
    assert_int_equal(sites->source->downs + target->downs, 0);
    close_pair(old);
    close_pair(fresh);
}

static void one_chunk_reaches_every_target_past_a_dead_one(void **state)
{
    struct sites *sites = *state;
    struct link_setup setups[2];
    test_agree(sites->source, sites->targets[0], setups);
    setups[0].theirs.udp_port = sites->socket_port;
    dataplane_connect(sites->source->dataplane, "dead", &setups[0]);
    struct test_end *dead = test_open(sites->source, "dead", "");
    struct pair pairs[TARGETS];
    for (int i = 0; i < TARGETS; i++) {
        test_link(sites->source, sites->targets[i]);
        pairs[i] = open_pair(sites->source, sites->targets[i]);
    }

    for (uint32_t seed = 0; seed < 40; seed++) {
        struct chunk *message = test_message(sites->source, seed, CHUNK_PAYLOAD);
        for (int i = 0; i < TARGETS; i++)
            stream_send(pairs[i].from->stream, chunk_ref(message));
        stream_send(dead->stream, message);
        for (int i = 0; i < TARGETS; i++)
            test_expect(pairs[i].to, seed, CHUNK_PAYLOAD);
    }
    assert_int_equal(stream_room(dead->stream), 0);
    test_close(dead, "");
    for (int i = 0; i < TARGETS; i++)
        close_pair(pairs[i]);
}

static void a_stream_too_many_is_lost_alone(void **state)
{
    struct sites *sites = *state;
    struct test_site *target = sites->targets[0];
    test_link(sites->source, target);
    struct pair first = open_pair(sites->source, target);
    struct test_end *others[WIRE_CHANNELS];
    for (int i = 0; i < WIRE_CHANNELS; i++)
        others[i] = test_open(sites->source, target->name, "");
    test_expect_end(others[WIRE_CHANNELS - 1], STREAM_LOST, "too many streams");
    test_wait_for(&target->arrived, WIRE_CHANNELS);
    test_transfer(sites->source, first.from, first.to, 20);
    for (int i = 0; i < WIRE_CHANNELS; i++)
        test_close(others[i], "");
    close_pair(first);
}

static void send_to(const struct sites *sites, uint16_t port, const void *data, size_t length)
{
    struct sockaddr_storage address = test_loopback(port);
    assert_int_equal(
        sendto(sites->socket, data, length, 0, (struct sockaddr *)&address, sizeof(address)),
        length);
}

/* The source sends to the test's socket, which passes one real datagram on in several forms. */
static void bad_datagrams_are_counted_by_cause(void **state)
{
    struct sites *sites = *state;
    struct test_site *target = sites->targets[0];
    struct test_site *stranger = sites->targets[1];
    struct link_setup setups[2];
    test_agree(sites->source, target, setups);
    uint16_t port = setups[0].theirs.udp_port;
    setups[0].theirs.udp_port = sites->socket_port;
    dataplane_connect(target->dataplane, "source", &setups[1]);
    dataplane_connect(sites->source->dataplane, target->name, &setups[0]);
    uint8_t datagram[WIRE_DATAGRAM_MAX];
    ssize_t length = recv(sites->socket, datagram, sizeof(datagram), 0);
    assert_true(length > SEAL_TAG_SIZE);
    test_link(stranger, target);
    struct pair bystander = open_pair(stranger, target);

    datagram[length - 1] ^= 1;
    send_to(sites, port, datagram, length);
    datagram[length - 1] ^= 1;
    for (int i = 0; i < 3; i++)
        send_to(sites, port, datagram, length);
    for (int i = 0; i < 3; i++)
        send_to(sites, port, datagram, 1 + i);
    send_to(sites, dataplane_offer(stranger->dataplane).udp_port, datagram, length);
    memset(datagram, 0xff, sizeof(datagram));
    for (int i = 0; i < 4; i++)
        send_to(sites, port, datagram, 1000);

    expect_refusals(target, (uint64_t[PACKET_REFUSALS]){[PACKET_DAMAGED] = 1,
                                                        [PACKET_REPLAYED] = 2,
                                                        [PACKET_TRUNCATED] = 3,
                                                        [PACKET_MALFORMED] = 4});
    expect_refusals(stranger, (uint64_t[PACKET_REFUSALS]){[PACKET_UNKNOWN_CONNECTION] = 1});
    test_transfer(stranger, bystander.from, bystander.to, 20);
    close_pair(bystander);
}

static void a_port_in_use_is_one_clear_error(void **state)
{
    struct sites *sites = *state;
    struct dataplane_options options = {.nic = "udp", .listen = test_loopback(sites->socket_port)};
    char error[256];
    assert_null(dataplane_new(&options, error, sizeof(error)));
    assert_non_null(strstr(error, "in use"));
}

#define SITES_TEST(test) cmocka_unit_test_setup_teardown(test, make_sites, free_sites)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SITES_TEST(a_stream_without_a_link_is_lost),
        SITES_TEST(a_stream_may_open_before_the_peer_has_connected),
        SITES_TEST(a_disconnect_loses_the_streams_at_both_ends),
        SITES_TEST(a_new_link_replaces_the_old_and_the_totals_add_up),
        SITES_TEST(one_chunk_reaches_every_target_past_a_dead_one),
        SITES_TEST(a_stream_too_many_is_lost_alone),
        SITES_TEST(bad_datagrams_are_counted_by_cause),
        SITES_TEST(a_port_in_use_is_one_clear_error),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    runtime_stop();
    return failed;
}
