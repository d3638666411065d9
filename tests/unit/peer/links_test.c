/* Two real sites: how their link comes and goes, and what each says of it. */
#include "tests/unit/peer/sites.h"

#include "controlplane/peer/endpoint.h"
#include "dataplane/dataplane.h"

#define LOOPBACK "127.0.0.1"

static void link_up(struct peer_site *dialler, struct peer_site *listener)
{
    peer_site_trust(listener, dialler, NULL);
    peer_site_trust(dialler, listener, LOOPBACK);
    sites_wait_for_link(dialler, listener);
}

static void wait_until_down(const struct peer_site *site)
{
    sites_wait_for_reason(site, "");
}

static void assert_no_handshake_refused(const struct peer_site *site)
{
    assert_int_equal(peer_site_refused(site, "unknown_key"), 0);
    assert_int_equal(peer_site_refused(site, "wrong_key"), 0);
    assert_int_equal(peer_site_refused(site, "handshake"), 0);
}

static void one_address_is_enough(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    peer_site_trust(tokyo, berlin, NULL);
    peer_site_trust(berlin, tokyo, LOOPBACK);
    assert_non_null(strstr(tokyo->reason, "no address"));
    assert_non_null(strstr(berlin->reason, "connecting to 127.0.0.1:"));
    sites_wait_for_link(berlin, tokyo);
    peers_apply(berlin->peers, berlin->config);
    assert_int_equal(berlin->reports, 2);
    assert_int_equal(tokyo->reports, 2);
    assert_no_handshake_refused(berlin);
    assert_no_handshake_refused(tokyo);
}

static void status_describes_the_link(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();
    const char *name, *link_state, *key, *udp_address, *only_address;
    double round_trip, loss;
    json_int_t packet_size, sent, received, moves, count;

    (void)state;
    link_up(berlin, tokyo);
    json_auto_t *status = peer_site_status(tokyo);
    assert_int_equal(
        json_unpack(status, "{s[{ss ss sn sn ss ss sI sf sf sI sI sI sI sI s[{ss sI sI !}!] !}!]}",
                    "peers", "name", &name, "state", &link_state, "reason", "address", "key", &key,
                    "udp_address", &udp_address, "moves", &moves, "rtt_ms", &round_trip, "loss",
                    &loss, "packet_size", &packet_size, "sent_bytes", &sent, "received_bytes",
                    &received, "sent_packets", &count, "lost_packets", &count, "connections",
                    "udp_address", &only_address, "sent_bytes", &count, "received_bytes", &count),
        0);
    assert_string_equal(name, "other");
    assert_string_equal(link_state, "up");
    assert_string_equal(key, site_key_word(berlin->options.key));
    assert_true(g_str_has_prefix(udp_address, LOOPBACK ":") && moves == 0);
    assert_string_equal(only_address, udp_address);
    assert_true(round_trip > 0 && packet_size >= 1200 && sent > 0 && received > 0);
    assert_int_equal(json_unpack(status, "{s{sI sI sI sI sI}}", "refused", "damaged_packet", &count,
                                 "replayed_packet", &count, "truncated_packet", &count,
                                 "malformed_packet", &count, "unknown_connection", &count),
                     0);
}

static void turn_randomly(GRand *random, struct peer_site *one, struct peer_site *other)
{
    one->frozen = g_rand_boolean(random);
    other->frozen = g_rand_boolean(random);
    sites_wait();
    one->frozen = other->frozen = false;
}

static void both_dialling_at_once_ends_in_one_link(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(4);

    (void)state;
    for (unsigned round = 0; round < 40; round++) {
        berlin->reports = tokyo->reports = 0;
        peer_site_trust(berlin, tokyo, LOOPBACK);
        peer_site_trust(tokyo, berlin, LOOPBACK);
        while (berlin->reason || tokyo->reason)
            turn_randomly(random, berlin, tokyo);
        sites_run_for(5);
        assert_int_equal(berlin->reports, 2); /* connecting, and up */
        assert_int_equal(tokyo->reports, 2);
        peer_site_trust_nobody(berlin);
        peer_site_trust_nobody(tokyo);
        sites_run_for(2);
    }
    assert_no_handshake_refused(berlin);
    assert_no_handshake_refused(tokyo);
}

static void dials_until_the_other_site_runs_and_knows_us(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    peer_site_stop(tokyo);
    peer_site_trust(berlin, tokyo, LOOPBACK);
    sites_wait_for_reason(berlin, "connection refused");
    peer_site_start(tokyo);
    sites_wait_for_reason(berlin, "does not know this site's key");
    peer_site_trust_key(tokyo, "other", sites_key(), NULL, 0);
    sites_wait_for_reason(tokyo, "127.0.0.1 dialled with an unknown key");

    unsigned reports = berlin->reports + tokyo->reports;
    json_int_t refused = peer_site_refused(tokyo, "unknown_key");
    while (peer_site_refused(tokyo, "unknown_key") < refused + 2)
        sites_wait();
    assert_int_equal(berlin->reports + tokyo->reports, reports);
    assert_int_equal(berlin->ups + tokyo->ups, 0);
    peer_site_trust(tokyo, berlin, NULL);
    sites_wait_for_link(berlin, tokyo);
}

static void a_wrong_key_is_named_at_both_ends(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    peer_site_trust(tokyo, berlin, NULL);
    peer_site_trust_key(berlin, "other", sites_key(), LOOPBACK, peers_port(tokyo->peers));
    sites_wait_for_reason(berlin, "wrong key");
    sites_wait_for_reason(tokyo, "wrong key for this site");
    assert_true(peer_site_refused(berlin, "wrong_key") > 0);
    assert_int_equal(berlin->ups + tokyo->ups, 0);
    peer_site_trust(berlin, tokyo, LOOPBACK);
    sites_wait_for_link(berlin, tokyo);
}

static void removing_a_peer_or_changing_its_key_cuts_the_link(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    link_up(berlin, tokyo);
    peer_site_trust_nobody(tokyo);
    assert_string_equal(tokyo->reason, "it was removed");
    sites_wait_for_reason(berlin, "unknown key");
    while (dataplane_link_statistics(tokyo->options.dataplane, "other").packet_size > 0)
        sites_wait();

    link_up(berlin, tokyo);
    peer_site_trust_key(tokyo, "other", sites_key(), NULL, 0);
    assert_non_null(tokyo->reason);
    sites_wait_for_reason(berlin, "unknown key");
}

static void a_key_may_move_to_another_name(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    link_up(berlin, tokyo);
    peer_site_trust_key(tokyo, "renamed", berlin->options.key, NULL, 0);
    sites_wait_for_link(berlin, tokyo);
    assert_true(dataplane_link_statistics(tokyo->options.dataplane, "renamed").sent_bytes > 0);
}

static void a_new_address_cuts_only_a_link_that_was_dialled(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    link_up(berlin, tokyo);
    peer_site_trust(tokyo, berlin, LOOPBACK);
    sites_run_for(20);
    assert_int_equal(tokyo->reports, 2);
    peer_site_trust(berlin, tokyo, NULL);
    assert_non_null(berlin->reason);
    sites_wait_for_link(berlin, tokyo);
}

static void a_closed_connection_takes_the_link_down_and_it_is_dialled_again(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    link_up(berlin, tokyo);
    peer_site_stop(tokyo);
    sites_wait_for_reason(berlin, "connection refused");
    peer_site_start(tokyo);
    sites_wait_for_link(berlin, tokyo);
}

/* Resets the connection that `listener` accepted, so that both of its ends see an error. */
static void reset_tcp(const struct peer_site *listener)
{
    for (int descriptor = 0; descriptor < FD_SETSIZE; descriptor++) {
        struct sockaddr_storage remote = {0};

        if (getpeername(descriptor, (struct sockaddr *)&remote, &(socklen_t){sizeof(remote)}) ==
                0 &&
            remote.ss_family == AF_INET && endpoint_port(&remote) == peers_port(listener->peers)) {
            assert_int_equal(
                connect(descriptor, &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr)),
                0);
            return;
        }
    }
    fail_msg("there is no connection");
}

static void a_link_outlives_a_tcp_connection_that_broke(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    link_up(berlin, tokyo);
    reset_tcp(tokyo);
    sites_run_for(50);
    assert_int_equal(berlin->reports + tokyo->reports, 4);
    peer_site_trust_nobody(tokyo);
    sites_wait_for_reason(berlin, "unknown key");
}

static void a_restarted_peer_replaces_a_link_that_still_seems_alive(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();
    struct peer_site *restarted = peer_site_at(LOOPBACK, berlin->options.key);

    (void)state;
    link_up(berlin, tokyo);
    berlin->frozen = true;
    peer_site_trust(restarted, tokyo, LOOPBACK);
    sites_wait_for_link(restarted, tokyo);
    assert_int_equal(tokyo->ups, 2);
}

static void the_data_planes_loss_of_a_link_is_reported(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    link_up(berlin, tokyo);
    berlin->frozen = true;
    dataplane_stop(berlin->options.dataplane);
    wait_until_down(tokyo);
    assert_non_null(strstr(tokyo->reason, "stopping"));
}

static void tcp_without_udp_is_named_at_both_ends(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    dataplane_stop(tokyo->options.dataplane);
    peer_site_trust(tokyo, berlin, NULL);
    peer_site_trust(berlin, tokyo, LOOPBACK);
    sites_wait_for_reason(berlin, "TCP connects but UDP does not");
    sites_wait_for_reason(tokyo, "TCP connects but UDP does not");
    assert_int_equal(berlin->ups + tokyo->ups, 0);
}

static void dial_from(const char *local, struct peer_site *listener, const char *host)
{
    struct peer_site *dialler = peer_site_at(local, sites_key());

    peer_site_trust(listener, dialler, NULL);
    peer_site_trust(dialler, listener, host);
    sites_wait_for_link(dialler, listener);
    peer_site_stop(dialler);
}

static void the_wildcard_takes_ipv4_and_ipv6(void **state)
{
    struct peer_site *listener = peer_site_at("::", sites_key());

    (void)state;
    dial_from(LOOPBACK, listener, LOOPBACK);
    dial_from("::1", listener, "[::1]");
    dial_from("::", listener, LOOPBACK);
    dial_from(LOOPBACK, listener, "[::ffff:127.0.0.1]");
}

static void dials_from_the_address_that_takes_the_datagrams(void **state)
{
    (void)state;
    dial_from("127.0.0.2", peer_site_new(), LOOPBACK);
}

static void a_port_in_use_is_one_clear_error(void **state)
{
    struct peer_site *berlin = peer_site_new();
    g_autoptr(GError) error = NULL;

    (void)state;
    assert_null(peers_new(&berlin->options, &error));
    assert_true(g_pattern_match_simple("*127.0.0.1:*in use*--listen", error->message));
}

static struct peer_site *member_new(const struct site_key *key, uint64_t id, const char *name)
{
    struct peer_site *member = peer_site_at(LOOPBACK, key);

    peer_site_stop(member);
    member->options.member = id;
    member->options.member_name = name;
    peer_site_start(member);
    return member;
}

/* Their names, in the order of their links, each followed by a space. */
static void wait_for_members(const struct peer_site *site, const char *one_order,
                             const char *other_order)
{
    for (;; sites_wait()) {
        json_auto_t *status = peer_site_status(site);
        json_t *peer = json_array_get(json_object_get(status, "peers"), 0);
        json_t *connections = json_object_get(peer, "connections");
        g_autoptr(GString) names = g_string_new(NULL);

        for (size_t i = 0; i < json_array_size(connections); i++)
            g_string_append_printf(
                names, "%s ",
                json_string_value(json_object_get(json_array_get(connections, i), "member")));
        if (strcmp(names->str, one_order) == 0 || strcmp(names->str, other_order) == 0)
            return;
    }
}

static void each_member_of_a_cluster_has_a_link_of_its_own(void **state)
{
    const struct site_key *key = sites_key();
    struct peer_site *one = member_new(key, 1, "one"), *two = member_new(key, 2, "two\n");
    struct peer_site *tokyo = peer_site_new();

    (void)state;
    peer_site_trust(tokyo, one, LOOPBACK);
    peer_site_trust(one, tokyo, LOOPBACK);
    peer_site_trust(two, tokyo, LOOPBACK);
    sites_wait_for_link(one, tokyo);
    sites_wait_for_link(two, tokyo);
    wait_for_members(tokyo, "one two\\n ", "two\\n one ");

    tokyo->reports = two->reports = 0;
    peer_site_stop(one);
    wait_for_members(tokyo, "two\\n ", "");
    peer_site_start(one);
    wait_for_members(tokyo, "one two\\n ", "two\\n one ");
    assert_int_equal(tokyo->reports + two->reports, 0);

    peer_site_stop(one);
    peer_site_stop(two);
    wait_until_down(tokyo);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sites_test(one_address_is_enough),
        sites_test(status_describes_the_link),
        sites_test(both_dialling_at_once_ends_in_one_link),
        sites_test(dials_until_the_other_site_runs_and_knows_us),
        sites_test(a_wrong_key_is_named_at_both_ends),
        sites_test(removing_a_peer_or_changing_its_key_cuts_the_link),
        sites_test(a_key_may_move_to_another_name),
        sites_test(a_new_address_cuts_only_a_link_that_was_dialled),
        sites_test(a_closed_connection_takes_the_link_down_and_it_is_dialled_again),
        sites_test(a_link_outlives_a_tcp_connection_that_broke),
        sites_test(a_restarted_peer_replaces_a_link_that_still_seems_alive),
        sites_test(the_data_planes_loss_of_a_link_is_reported),
        sites_test(tcp_without_udp_is_named_at_both_ends),
        sites_test(the_wildcard_takes_ipv4_and_ipv6),
        sites_test(dials_from_the_address_that_takes_the_datagrams),
        sites_test(a_port_in_use_is_one_clear_error),
        sites_test(each_member_of_a_cluster_has_a_link_of_its_own),
    };

    return cmocka_run_group_tests(tests, sites_set_up, NULL);
}
