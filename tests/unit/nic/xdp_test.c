#include "tests/unit/nic/endpoint.h"
#include "tests/unit/nic/network.h"

#include "nic/frame.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    PORT = 7400
};

static struct endpoint start(int network, const char *spec, const char *host)
{
    return endpoint_start((struct endpoint_options){spec, host, PORT, .network = network});
}

static void assert_refused(struct endpoint_options options, int number, const char *advice)
{
    struct endpoint endpoint;
    options.host = "::";
    assert_int_equal(endpoint_try_start(&endpoint, options), -number);
    assert_mentions(endpoint.error, advice);
}

static bool has_program(int network, const char *interface)
{
    return strstr(network_run(network, "ip link show %s", interface), "prog/xdp");
}

/* Exchanges until a whole round bypasses the kernel of `from`, in both directions. */
static void assert_bypasses(const struct endpoint *from, const struct endpoint *to,
                            const char *host, size_t size)
{
    for (int round = 0; round < 500; round++) {
        struct port_counters before = endpoint_status(from).counters;
        endpoint_exchange(from, to, endpoint_at(to, host), size);
        struct port_counters after = endpoint_status(from).counters;
        if (after.bypass_sent - before.bypass_sent == 100 &&
            after.bypass_received - before.bypass_received == 100)
            return;
    }
    fail_msg("datagrams for %s still go through the kernel", host);
}

/* The kernel at the udp end checks the checksums, and sends with GSO and none. */
static void xdp_and_udp_talk_in_both_families(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("");
    struct endpoint xdp = start(pair.left, "xdp:left0", "::"), udp = start(pair.right, "udp", "::");
    static const size_t sizes[] = {1, 2, 15, 33, 1200, 1451, 1452};
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        assert_bypasses(&xdp, &udp, "10.9.0.2", sizes[i]);
        assert_bypasses(&xdp, &udp, "fd09::2", sizes[i]);
    }
    assert_int_equal(endpoint_status(&xdp).datagram_limit, 1452);
    endpoint_send(&xdp, endpoint_at(&udp, "10.9.0.2"), 5, 1600);
    endpoint_await(&xdp, STATUS(counters.drops[PORT_DROP_TOO_LONG]), 5);
}

static void two_xdp_ports_talk_at_the_largest_mtu_and_then_sleep(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("mtu 3506");
    struct endpoint left = start(pair.left, "xdp:left0", "10.9.0.1");
    struct endpoint right = start(pair.right, "xdp:right0", "0.0.0.0");
    endpoint_get_through(&left, &right, endpoint_at(&right, "10.9.0.2"));
    assert_bypasses(&left, &right, "10.9.0.2", 3478);
    for (int round = 0; round < 40; round++) /* more than a pool's worth of buffers */
        endpoint_exchange(&left, &right, endpoint_at(&right, "10.9.0.2"), 500);
    endpoint_assert_idle(&left);
}

static void other_traffic_is_left_to_the_kernel(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("");
    network_run(pair.left, "ip link set left0 promisc on");
    struct endpoint xdp = start(pair.left, "xdp:left0", "10.9.0.1");
    assert_mentions(network_run(pair.left, "ip link show left0"), "PROMISC");
    network_run(pair.left, "ip address add 10.9.0.3/24 dev left0");
    struct endpoint other_host = start(pair.left, "udp", "10.9.0.3");
    struct endpoint other_port =
        endpoint_start((struct endpoint_options){"udp", "10.9.0.1", .network = pair.left});
    struct endpoint peer = start(pair.right, "udp", "10.9.0.2");
    endpoint_exchange(&peer, &other_host, other_host.address, 1200);
    endpoint_exchange(&peer, &other_port, other_port.address, 1200);

    network_enter(pair.left);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    network_enter(pair.right);
    int caller = socket(AF_INET, SOCK_STREAM, 0);
    network_leave();
    assert_int_equal(bind(listener, (struct sockaddr *)&xdp.address, sizeof xdp.address), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(connect(caller, (struct sockaddr *)&xdp.address, sizeof xdp.address), 0);
    close(caller);
    close(listener);
    assert_int_equal(endpoint_status(&xdp).counters.received_datagrams, 0);
}

static void peers_off_the_interface_and_new_addresses_work_through_the_kernel(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("");
    struct endpoint xdp = start(pair.left, "xdp:left0", "::");
    struct endpoint local =
        endpoint_start((struct endpoint_options){"udp", "127.0.0.1", .network = pair.left});
    endpoint_exchange(&xdp, &local, local.address, 4000);
    assert_int_equal(endpoint_status(&xdp).counters.bypass_sent, 0);

    network_run(pair.left, "ip address add 10.9.0.3/24 dev left0");
    struct endpoint peer = start(pair.right, "udp", "10.9.0.2");
    endpoint_exchange(&peer, &xdp, endpoint_at(&xdp, "10.9.0.3"), 1200);
}

static void gateways_and_changed_neighbours_are_followed(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("");
    network_run(pair.right, "ip address add 10.8.0.1/32 dev lo");
    network_run(pair.right, "ip address add fd08::1/128 dev lo");
    network_run(pair.left, "ip route add 10.8.0.0/24 via 10.9.0.2");
    network_run(pair.left, "ip route add fd08::/64 via fd09::2");
    struct endpoint xdp = start(pair.left, "xdp:left0", "::"), udp = start(pair.right, "udp", "::");
    assert_bypasses(&xdp, &udp, "fd08::1", 1200);
    assert_bypasses(&xdp, &udp, "10.8.0.1", 1200);

    network_run(pair.right, "ip link set right0 address 02:00:00:00:00:99");
    network_run(pair.left, "ip neighbour flush dev left0");
    endpoint_get_through(&xdp, &udp, endpoint_at(&udp, "10.8.0.1"));
    assert_bypasses(&xdp, &udp, "10.8.0.1", 1200);

    network_run(pair.left, "ip link set left0 down");
    network_run(pair.left, "ip link set left0 up");
    endpoint_get_through(&xdp, &udp, endpoint_at(&udp, "10.9.0.2"));
    assert_bypasses(&xdp, &udp, "10.9.0.2", 1200);
}

static void the_filter_goes_with_its_process_however_that_ends(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("");
    struct endpoint udp = start(pair.right, "udp", "10.9.0.2");
    for (int round = 0; round < 4; round++) {
        struct endpoint xdp = start(pair.left, "xdp:left0", "10.9.0.1");
        assert_bypasses(&xdp, &udp, "10.9.0.2", 1200);
        assert_true(has_program(pair.left, "left0"));
        if (round < 3)
            endpoint_kill(&xdp);
        else
            endpoint_stop(&xdp);
        assert_false(has_program(pair.left, "left0"));
    }
}

static void a_live_daemon_and_a_foreign_program_are_left_alone(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("");
    struct endpoint xdp = start(pair.left, "xdp:left0", "::"), udp = start(pair.right, "udp", "::");
    struct endpoint_options second = {"xdp:left0", .port = PORT, .network = pair.left};
    assert_refused(second, EADDRINUSE, "already in use");
    second.port++;
    assert_refused(second, EBUSY, "left0 already has an XDP program");
    assert_bypasses(&xdp, &udp, "10.9.0.2", 1200);
    endpoint_stop(&xdp);

    const struct bpf_insn pass[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = XDP_PASS},
                                    {.code = BPF_JMP | BPF_EXIT}};
    int program = bpf_prog_load(BPF_PROG_TYPE_XDP, "foreign", "BSD", pass, 2, NULL);
    network_enter(pair.left);
    int attached = bpf_xdp_attach((int)if_nametoindex("left0"), program, 0, NULL);
    network_leave();
    close(program);
    assert_int_equal(attached, 0);
    assert_refused(second, EBUSY, "left0 already has an XDP program");
    assert_true(has_program(pair.left, "left0"));
}

static void what_cannot_work_is_refused_with_advice(void **state)
{
    (void)state;
    int network = network_create_pair("").left;
    struct endpoint_options options = {"xdp:left0", .network = network, .unprivileged = true};
    assert_refused(options, EPERM, "CAP_BPF");
    options.unprivileged = false;
    network_run(network, "ip link set left0 mtu 3507");
    assert_refused(options, EMSGSIZE, "at most 3506");
    network_run(network, "ip link set left0 down");
    assert_refused(options, ENETDOWN, "ip link set left0 up");
    options.spec = "xdp:missing0";
    assert_refused(options, ENODEV, "no interface 'missing0'");
    options.spec = "xdp:lo";
    assert_refused(options, ENOTSUP, "not an Ethernet interface");
    network_run(network, "ip link add bridge0 up type bridge");
    options.spec = "xdp:bridge0";
    assert_refused(options, ENOTSUP, "no native XDP");
}

static void losing_the_interface_in_a_flood_neither_blocks_nor_spins(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("");
    struct endpoint xdp = start(pair.left, "xdp:left0", "0.0.0.0");
    struct endpoint udp = start(pair.right, "udp", "10.9.0.2");
    assert_bypasses(&xdp, &udp, "10.9.0.2", 1200);
    network_run(pair.left, "ip link delete left0");
    endpoint_send(&xdp, udp.address, 3000, 1200);
    endpoint_await(&xdp, STATUS(counters.drops[PORT_DROP_NO_ROUTE]), 1000);
    endpoint_assert_idle(&xdp);
    endpoint_stop(&xdp);
}

static void a_full_ring_is_counted(void **state)
{
    (void)state;
    struct network_pair pair = network_create_pair("");
    struct endpoint xdp = start(pair.left, "xdp:left0", "10.9.0.1");
    struct endpoint udp = start(pair.right, "udp", "10.9.0.2");
    assert_bypasses(&xdp, &udp, "10.9.0.2", 1200);
    uint64_t sent = endpoint_status(&udp).counters.sent_datagrams;
    endpoint_pause(&xdp);
    endpoint_send(&udp, xdp.address, 4000, 1200);
    endpoint_await(&udp, STATUS(counters.sent_datagrams), sent + 4000);
    endpoint_resume(&xdp);
    endpoint_await(&xdp, STATUS(counters.drops[PORT_DROP_OVERFLOW]), 1);
    endpoint_await(&xdp, STATUS(intact), sent + endpoint_status(&xdp).receive_capacity / 1472);
}

static int open_tap_queue(int network)
{
    network_enter(network);
    int queue = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    struct ifreq request = {.ifr_name = "tap0"};
    request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_MULTI_QUEUE;
    int result = ioctl(queue, TUNSETIFF, &request);
    network_leave();
    assert_int_equal(result, 0);
    return queue;
}

/* Older kernels report no channels for a TAP device, and then all but one queue use the socket. */
static void every_receive_queue_is_heard(void **state)
{
    (void)state;
    enum {
        QUEUES = 3
    };
    int network = network_create();
    int queues[QUEUES];
    for (int i = 0; i < QUEUES; i++)
        queues[i] = open_tap_queue(network);
    network_run(network, "ip link set tap0 address 02:00:00:00:00:01 up");
    network_run(network, "ip address add 10.9.0.1/24 dev tap0");
    struct endpoint xdp = endpoint_start((struct endpoint_options){
        "xdp:tap0", "10.9.0.1", PORT, .network = network, .reopen = true});

    struct sockaddr_storage source = endpoint_address("10.9.0.2", PORT);
    struct frame_path path = {
        .destination_hardware = {{2, 0, 0, 0, 0, 1}},
        .source = address_host(&source),
        .destination = address_host(&xdp.address),
        .source_port = htons(PORT),
        .destination_port = htons(PORT),
    };
    uint8_t frame[300];
    size_t headers = frame_headers_size(&path);
    endpoint_fill(frame + headers, sizeof frame - headers, 1);
    frame_write_headers(frame, &path, sizeof frame - headers, true);
    for (int i = 0; i < 10 * QUEUES; i++)
        assert_int_equal(write(queues[i % QUEUES], frame, sizeof frame), sizeof frame);

    struct endpoint_status status = endpoint_await(&xdp, STATUS(intact), 10 * QUEUES);
    assert_true(status.counters.bypass_received >= 10);
    endpoint_stop(&xdp);
    for (int i = 0; i < QUEUES; i++)
        close(queues[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(xdp_and_udp_talk_in_both_families, endpoint_kill_all),
        cmocka_unit_test_teardown(two_xdp_ports_talk_at_the_largest_mtu_and_then_sleep,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(other_traffic_is_left_to_the_kernel, endpoint_kill_all),
        cmocka_unit_test_teardown(peers_off_the_interface_and_new_addresses_work_through_the_kernel,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(gateways_and_changed_neighbours_are_followed, endpoint_kill_all),
        cmocka_unit_test_teardown(the_filter_goes_with_its_process_however_that_ends,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(a_live_daemon_and_a_foreign_program_are_left_alone,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(what_cannot_work_is_refused_with_advice, endpoint_kill_all),
        cmocka_unit_test_teardown(losing_the_interface_in_a_flood_neither_blocks_nor_spins,
                                  endpoint_kill_all),
        cmocka_unit_test_teardown(a_full_ring_is_counted, endpoint_kill_all),
        cmocka_unit_test_teardown(every_receive_queue_is_heard, endpoint_kill_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
