#include "tests/unit/nic/endpoint.h"
#include "tests/unit/nic/network.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

static struct endpoint start(int network, const char *host)
{
    return endpoint_start((struct endpoint_options){"udp", host, .network = network});
}

static struct port *open_at(const char *host)
{
    struct sockaddr_storage listen = endpoint_address(host, 0);
    struct port *port;
    char error[200];
    assert_int_equal(port_open("udp", &listen, 1, &port, error, sizeof error), 0);
    return port;
}

static void datagrams_of_every_size_arrive_whole_without_root(void **state)
{
    (void)state;
    struct endpoint_options options = {"udp", "127.0.0.1", .unprivileged = true};
    struct endpoint first = endpoint_start(options), second = endpoint_start(options);
    static const size_t sizes[] = {1, 17, 1023, 1200, 1472};
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++)
        endpoint_exchange(&first, &second, second.address, sizes[i]);

    endpoint_send(&first, second.address, 10, PORT_DATAGRAM_MAX);
    struct endpoint_status status = endpoint_await(&second, STATUS(intact), 510);
    assert_int_equal(status.counters.received_bytes, endpoint_status(&first).counters.sent_bytes);
    assert_int_equal(status.datagram_limit, PORT_DATAGRAM_MAX);
    endpoint_stop(&first);
    endpoint_stop(&second);
}

static void a_wildcard_answers_from_the_address_that_was_used(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("");
    network_run(pair.right, "ip address add 10.9.0.3/24 dev right0");
    network_run(pair.right, "ip address add fd09::3/64 dev right0 nodad");
    struct endpoint client = start(pair.left, "::");
    struct endpoint both = start(pair.right, "::"), ipv4 = start(pair.right, "0.0.0.0");
    static const char *const hosts[] = {"10.9.0.2", "10.9.0.3", "fd09::2", "fd09::3"};
    for (size_t i = 0; i < 4; i++)
        endpoint_exchange(&client, &both, endpoint_at(&both, hosts[i]), 1200);
    endpoint_exchange(&client, &ipv4, endpoint_at(&ipv4, "10.9.0.3"), 1200);

    network_run(pair.right, "ip address delete 10.9.0.3/24 dev right0");
    endpoint_exchange(&ipv4, &client, endpoint_at(&client, "10.9.0.1"), 1200);
}

/* Sends to the port at `host`, and returns the address that a reply comes from. */
static struct sockaddr_storage ask_at(int client, struct port *port, const char *host, bool vouch)
{
    struct sockaddr_storage address =
        endpoint_address(host, ntohs(address_port(port_address(port))));
    struct port_datagram datagram;
    assert_int_equal(sendto(client, "?", 1, 0, (struct sockaddr *)&address, sizeof address), 1);
    while (port_receive(port, &datagram, 1) == 0)
        port_wait(port, -1, PORT_WAIT_FOREVER, NULL);
    if (vouch)
        port_vouch(port, &datagram);

    uint8_t *buffer, reply;
    assert_int_equal(port_reserve(port, datagram.source, 1, 1, &buffer), 1);
    *buffer = '!';
    port_commit(port, 1, 1);
    port_flush(port);
    recvfrom(client, &reply, 1, 0, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return address;
}

static void only_a_datagram_that_is_vouched_for_changes_where_replies_leave(void **state)
{
    (void)state;
    struct port *port = open_at("0.0.0.0");
    int client = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_storage used =
        endpoint_address("127.0.0.2", ntohs(address_port(port_address(port))));
    assert_address(ask_at(client, port, "127.0.0.2", true), used);
    assert_address(ask_at(client, port, "127.0.0.3", false), used);
    close(client);
    port_close(port);
}

static void a_route_that_refuses_gso_still_carries_everything(void **state)
{
    (void)state;
    struct endpoint sender =
        endpoint_start((struct endpoint_options){"udp", "127.0.0.1", .refuse_gso = true});
    struct endpoint receiver = start(0, "127.0.0.1");
    endpoint_exchange(&sender, &receiver, receiver.address, 1200);
}

static void the_limit_follows_the_route_and_nothing_is_fragmented(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("mtu 1400");
    struct endpoint left = start(pair.left, "::"), right = start(pair.right, "::");
    endpoint_exchange(&left, &right, endpoint_at(&right, "fd09::2"), 1352);
    assert_int_equal(endpoint_status(&left).datagram_limit, 1352);
    endpoint_exchange(&left, &right, endpoint_at(&right, "10.9.0.2"), 1372);
    assert_int_equal(endpoint_status(&left).datagram_limit, 1372);

    endpoint_send(&left, endpoint_at(&right, "10.9.0.2"), 50, 1600);
    endpoint_await(&left, STATUS(counters.drops[PORT_DROP_TOO_LONG]), 50);
    endpoint_send(&left, endpoint_at(&right, "fd09::2"), 50, 1600);
    endpoint_await(&left, STATUS(counters.drops[PORT_DROP_TOO_LONG]), 100);
    assert_int_equal(endpoint_status(&right).intact, 200);

    network_run(pair.left, "ip route add 10.9.0.2 dev left0 mtu 1300");
    assert_int_equal(endpoint_status(&left).datagram_limit, 1272);
    network_run(pair.left, "ip link set left0 down");
    assert_int_equal(endpoint_status(&left).datagram_limit, 0);
    endpoint_send(&left, endpoint_at(&right, "10.9.0.2"), 50, 1200);
    endpoint_await(&left, STATUS(counters.drops[PORT_DROP_NO_ROUTE]), 50);
}

static void a_slow_interface_pushes_back_and_loses_nothing(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("");
    struct endpoint left = start(pair.left, "10.9.0.1"), right = start(pair.right, "10.9.0.2");
    endpoint_get_through(&left, &right, right.address);
    uint64_t before = endpoint_status(&right).intact;
    network_run(pair.left, "tc qdisc add dev left0 root tbf rate 8kbit burst 128k limit 64m");
    endpoint_send(&left, right.address, 5000, 1400);
    assert_true(endpoint_await(&left, STATUS(counters.blocked), 1).unsent > 0);

    network_run(pair.left, "tc qdisc change dev left0 root tbf rate 1gbit burst 128k limit 64m");
    endpoint_await(&right, STATUS(intact), before + 5000);
}

static void the_stated_capacity_is_kept_and_overflow_is_counted(void **state)
{
    (void)state;
    struct endpoint sender =
        endpoint_start((struct endpoint_options){"udp", "127.0.0.1", .refuse_gso = true});
    struct endpoint receiver = start(0, "127.0.0.1");
    uint64_t fitting = endpoint_status(&receiver).receive_capacity / 1472;
    endpoint_pause(&receiver);
    endpoint_send(&sender, receiver.address, 3 * fitting, 1472);
    endpoint_await(&sender, STATUS(counters.sent_datagrams), 3 * fitting);
    endpoint_resume(&receiver);

    uint64_t dropped = endpoint_status(&receiver).counters.drops[PORT_DROP_OVERFLOW];
    assert_in_range(dropped, 1, 2 * fitting);
    endpoint_await(&receiver, STATUS(intact), 3 * fitting - dropped);
}

static void empty_and_oversized_datagrams_are_counted(void **state)
{
    (void)state;
    struct endpoint receiver = start(0, "127.0.0.1");
    int plain = socket(AF_INET, SOCK_DGRAM, 0);
    static uint8_t bytes[PORT_DATAGRAM_MAX + 1];
    const struct sockaddr *address = (const struct sockaddr *)&receiver.address;
    assert_int_equal(sendto(plain, bytes, 0, 0, address, sizeof receiver.address), 0);
    assert_true(sendto(plain, bytes, sizeof bytes, 0, address, sizeof receiver.address) > 0);
    close(plain);
    struct endpoint_status status =
        endpoint_await(&receiver, STATUS(counters.drops[PORT_DROP_MALFORMED]), 2);
    assert_int_equal(status.counters.received_datagrams, 0);
}

static void waiting_ends_for_the_timeout_the_caller_or_unread_datagrams(void **state)
{
    (void)state;
    struct port *port = open_at("127.0.0.1");
    int wake = eventfd(0, 0);
    assert_int_equal(port_wait(port, wake, 100, NULL), 0);
    eventfd_write(wake, 1);
    assert_int_equal(port_wait(port, wake, PORT_WAIT_FOREVER, NULL), 1);
    close(wake);

    uint8_t *buffers[2];
    assert_int_equal(port_reserve(port, port_address(port), 100, 2, buffers), 2);
    port_commit(port, 2, 40);
    static const size_t lengths[] = {100, 40};
    for (size_t i = 0; i < 2; i++) {
        struct port_datagram datagram;
        assert_int_equal(port_wait(port, -1, PORT_WAIT_FOREVER, NULL), 0);
        assert_int_equal(port_receive(port, &datagram, 1), 1);
        assert_int_equal(datagram.length, lengths[i]);
    }
    port_close(port);
}

static void a_port_in_use_and_a_bad_spec_are_clear_errors(void **state)
{
    (void)state;
    struct port *first = open_at("127.0.0.1"), *second;
    char error[200];
    assert_int_equal(port_open("udp", port_address(first), 1, &second, error, sizeof error),
                     -EADDRINUSE);
    assert_mentions(error, "UDP 127.0.0.1:");
    assert_mentions(error, "already in use");

    static const char *const specs[] = {"", "tcp", "udp:1", "xdp", "xdp:", "memif:", "pci:"};
    for (size_t i = 0; i < sizeof specs / sizeof specs[0]; i++) {
        assert_int_equal(port_open(specs[i], port_address(first), 1, &second, error, sizeof error),
                         -EINVAL);
        assert_mentions(error, "use udp, xdp:IFACE, pci:ADDRESS,ip=CIDR or memif:PATH");
    }
    port_close(first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(datagrams_of_every_size_arrive_whole_without_root,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(a_wildcard_answers_from_the_address_that_was_used,
                                  endpoint_kill_all),
        cmocka_unit_test(only_a_datagram_that_is_vouched_for_changes_where_replies_leave),
        cmocka_unit_test_teardown(a_route_that_refuses_gso_still_carries_everything,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(the_limit_follows_the_route_and_nothing_is_fragmented,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(a_slow_interface_pushes_back_and_loses_nothing,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(the_stated_capacity_is_kept_and_overflow_is_counted,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(empty_and_oversized_datagrams_are_counted, endpoint_kill_all),
        cmocka_unit_test_teardown(waiting_ends_for_the_timeout_the_caller_or_unread_datagrams,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(a_port_in_use_and_a_bad_spec_are_clear_errors, endpoint_kill_all),
    };
    alarm(120); /* a wait that never ends */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
