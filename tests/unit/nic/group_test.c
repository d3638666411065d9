/* Groups of ports: a datagram reaches the port of its number, whatever queue it arrives on. */
#include "tests/unit/nic/endpoint.h"
#include "tests/unit/nic/network.h"

#include <errno.h>
#include <stdio.h>

enum {
    ECHOES = 2,
    BURST = 50,
    /* The kernel picks a queue by a hash of the ports, so each peer tries others. */
    PEERS = 4,
};

static void assert_each_port_answers(const struct endpoint *peer, const struct endpoint *group,
                                     const char *host)
{
    uint16_t first = ntohs(address_port(&group->address));
    endpoint_exchange(peer, group, endpoint_address(host, first), 1200);
    for (unsigned i = 1; i <= ECHOES; i++) {
        uint64_t before = endpoint_status(peer).intact;
        endpoint_send(peer, endpoint_address(host, first + i), BURST, 1200);
        assert_address(endpoint_await(peer, STATUS(intact), before + BURST).last_source,
                       endpoint_address(host, first + i));
    }
}

static void udp_ports_follow_a_number_that_was_picked(void **state)
{
    (void)state;
    struct endpoint group =
        endpoint_start((struct endpoint_options){"udp", "127.0.0.1", .echoes = ECHOES});
    struct endpoint peer = endpoint_start((struct endpoint_options){"udp", "127.0.0.1", .port = 0});
    assert_each_port_answers(&peer, &group, "127.0.0.1");
    endpoint_stop(&group);
}

static void a_number_that_is_taken_or_too_high_fails_the_whole_group(void **state)
{
    (void)state;
    int network = network_create();
    endpoint_start((struct endpoint_options){"udp", "127.0.0.1", 7402, .network = network});
    struct endpoint group;
    struct endpoint_options options = {"udp", "127.0.0.1", 7400, network, .echoes = ECHOES};
    assert_int_equal(endpoint_try_start(&group, options), -EADDRINUSE);
    assert_mentions(group.error, "127.0.0.1:7402");
    options.port = 65534;
    assert_int_equal(endpoint_try_start(&group, options), -EADDRINUSE);
    assert_mentions(group.error, "choose a lower port");
}

static void xdp_hands_frames_over_with_fewer_queues_than_cores_or_more(void **state)
{
    (void)state;
    static const unsigned queues[] = {1, 2, 5};
    for (size_t i = 0; i < sizeof queues / sizeof queues[0]; i++) {
        char link[64];
        snprintf(link, sizeof link, "numrxqueues %u numtxqueues %u", queues[i], queues[i]);
        struct network_pair pair = network_create_pair(link);
        struct endpoint group = endpoint_start(
            (struct endpoint_options){"xdp:left0", "10.9.0.1", 7400, pair.left, .echoes = ECHOES});
        for (unsigned round = 0; round < PEERS; round++) {
            struct endpoint peer =
                endpoint_start((struct endpoint_options){"udp", "10.9.0.2", .network = pair.right});
            assert_each_port_answers(&peer, &group, "10.9.0.1");
            endpoint_kill(&peer);
        }
        /* No datagram reached the kernel. */
        assert_mentions(network_run(pair.left, "cat /proc/net/snmp"), "\nUdp: 0 0 0 ");
        endpoint_stop(&group);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(udp_ports_follow_a_number_that_was_picked, endpoint_kill_all),
        cmocka_unit_test_teardown(a_number_that_is_taken_or_too_high_fails_the_whole_group,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(xdp_hands_frames_over_with_fewer_queues_than_cores_or_more,
                                  endpoint_kill_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
