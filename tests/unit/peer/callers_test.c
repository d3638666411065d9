/* A real site, and a scripted other end that is silent, foreign, newer or late. */
#include "tests/unit/peer/sites.h"

#include "controlplane/peer/endpoint.h"
#include "controlplane/peer/reception.h"
#include "dataplane/link/wire.h"
#include "nic/port.h"

#include <errno.h>
#include <unistd.h>

#define LOOPBACK "127.0.0.1"

static int bound_socket(const char *host, int type, uint16_t *port)
{
    struct sockaddr_storage address = sites_address(host, 0);
    socklen_t size = endpoint_size(&address);
    int made = socket(AF_INET, type | SOCK_NONBLOCK, 0);

    assert_int_equal(bind(made, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(made, (struct sockaddr *)&address, &size), 0);
    if (port)
        *port = endpoint_port(&address);
    return made;
}

static int call_from(const char *host, const struct peer_site *site)
{
    const struct sockaddr_storage *address = &site->options.listen;
    int caller = bound_socket(host, SOCK_STREAM, NULL);

    while (connect(caller, (const struct sockaddr *)address, endpoint_size(address)) != 0)
        sites_wait();
    sites_turn();
    return caller;
}

static bool is_closed(int socket)
{
    char ignored[4096];
    ssize_t size = recv(socket, ignored, sizeof(ignored), MSG_DONTWAIT);

    return size == 0 || (size < 0 && errno != EAGAIN);
}

static void wait_until_closed(int socket)
{
    while (!is_closed(socket))
        sites_wait();
}

static bool trusts_anyone(void *context, const struct public_key *key)
{
    (void)context, (void)key;
    return true;
}

static SSL *secure(int socket, const struct site_key *key, bool dialling)
{
    static const struct tls_pin pin = {.trusts = trusts_anyone};
    SSL_CTX *context = tls_context_new(key);
    SSL *session = tls_session_new(context, &pin, dialling);

    SSL_CTX_free(context);
    SSL_set_fd(session, socket);
    while (SSL_do_handshake(session) != 1)
        sites_wait();
    return session;
}

static void hang_up(SSL *session)
{
    close(SSL_get_fd(session));
    SSL_free(session);
}

/* A site, and the peer that the test plays. Its datagrams go to a socket that never reads. */
struct scene {
    struct peer_site *site;
    const struct site_key *key;
    int listening, datagrams;
    uint16_t tcp_port, udp_port;
    unsigned cores;
};

static struct scene scene_new(const char *dialled_host, bool site_has_the_lower_key)
{
    const struct site_key *one = sites_key(), *other = sites_key();
    bool one_is_lower = memcmp(site_key_public(one), site_key_public(other), PUBLIC_KEY_SIZE) < 0;
    struct scene scene = {.key = one_is_lower == site_has_the_lower_key ? other : one, .cores = 1};

    scene.site = peer_site_at(LOOPBACK, scene.key == one ? other : one);
    scene.listening = bound_socket(LOOPBACK, SOCK_STREAM, &scene.tcp_port);
    scene.datagrams = bound_socket(LOOPBACK, SOCK_DGRAM, &scene.udp_port);
    assert_int_equal(listen(scene.listening, 8), 0);
    peer_site_trust_key(scene.site, "other", scene.key, dialled_host, scene.tcp_port);
    return scene;
}

static void scene_free(const struct scene *scene)
{
    peer_site_stop(scene->site);
    close(scene->listening);
    close(scene->datagrams);
}

static int pick_up(const struct scene *scene)
{
    int socket;

    while ((socket = accept4(scene->listening, NULL, NULL, SOCK_NONBLOCK)) < 0)
        sites_wait();
    return socket;
}

static SSL *call(const struct scene *scene)
{
    return secure(call_from(LOOPBACK, scene->site), scene->key, true);
}

static size_t hello_of(const struct scene *scene, uint8_t version, uint64_t serial, uint8_t *bytes)
{
    const struct hello hello = {
        version, 1, serial, scene->tcp_port,
        .offer = {serial, scene->udp_port, 1400, 1 << 20, .cores = scene->cores}};

    return hello_encode(&hello, bytes);
}

static void greet(const struct scene *scene, SSL *session, uint8_t version, uint64_t serial)
{
    uint8_t bytes[HELLO_SIZE_MAX];

    assert_true(SSL_write(session, bytes, hello_of(scene, version, serial, bytes)) > 0);
}

static void expect_hello(SSL *session)
{
    uint8_t bytes[HELLO_SIZE_MAX];
    struct hello hello;
    int size;

    while ((size = SSL_read(session, bytes, sizeof(bytes))) <= 0)
        sites_wait();
    assert_int_equal(hello_decode(bytes, size, &hello), size);
}

static void expect_silence(SSL *session)
{
    char byte;

    sites_run_for(60);
    assert_int_equal(recv(SSL_get_fd(session), &byte, 1, MSG_PEEK), -1);
    assert_int_equal(errno, EAGAIN);
}

static void a_newer_caller_is_refused_and_told_our_version(void **state)
{
    struct scene scene = scene_new(NULL, true);
    SSL *session = call(&scene);

    (void)state;
    greet(&scene, session, PROTOCOL_VERSION + 1, 1);
    expect_hello(session);
    sites_wait_for_reason(scene.site, "newer version of Spate");
    assert_non_null(strstr(scene.site->reason, "upgrade this site"));
    assert_int_equal(peer_site_refused(scene.site, "handshake"), 1);
    hang_up(session);
    scene_free(&scene);
}

static void a_newer_listener_is_refused(void **state)
{
    struct scene scene = scene_new(LOOPBACK, true);
    SSL *session = secure(pick_up(&scene), scene.key, false);

    (void)state;
    expect_hello(session);
    greet(&scene, session, PROTOCOL_VERSION + 1, 1);
    sites_wait_for_reason(scene.site, "newer version of Spate");
    hang_up(session);
    scene_free(&scene);
}

static void a_listener_that_is_not_spate_is_named(void **state)
{
    static const char reply[] = "HTTP/1.1 400 Bad Request\r\n\r\n";
    struct scene scene = scene_new(LOOPBACK, true);
    int socket = pick_up(&scene);

    (void)state;
    assert_true(send(socket, reply, strlen(reply), 0) > 0);
    sites_wait_for_reason(scene.site, "does not speak Spate's protocol");
    close(socket);
    scene_free(&scene);
}

static void a_hello_may_come_byte_by_byte_and_nothing_may_follow(void **state)
{
    struct scene scene = scene_new(NULL, true);
    SSL *session = call(&scene);
    uint8_t bytes[HELLO_SIZE_MAX];
    size_t size = hello_of(&scene, PROTOCOL_VERSION, 1, bytes);

    (void)state;
    for (size_t i = 0; i < size; i++) {
        assert_int_equal(SSL_write(session, bytes + i, 1), 1);
        sites_wait();
    }
    expect_hello(session);
    greet(&scene, session, PROTOCOL_VERSION, 2);
    wait_until_closed(SSL_get_fd(session));
    assert_int_equal(peer_site_refused(scene.site, "handshake"), 1);
    hang_up(session);
    scene_free(&scene);
}

static void a_peer_removed_during_its_handshake_gets_no_link(void **state)
{
    struct scene scene = scene_new(NULL, true);
    SSL *session = call(&scene);

    (void)state;
    sites_run_for(20);
    peer_site_trust_nobody(scene.site);
    greet(&scene, session, PROTOCOL_VERSION, 1);
    sites_run_for(60);
    assert_int_equal(recv(scene.datagrams, &(char){0}, 1, 0), -1);
    assert_true(SSL_read(session, &(char){0}, 1) <= 0);
    hang_up(session);
    scene_free(&scene);
}

static void the_end_of_tcp_alone_takes_the_link_down(void **state)
{
    struct scene scene = scene_new(NULL, true);
    SSL *session = call(&scene);

    (void)state;
    greet(&scene, session, PROTOCOL_VERSION, 1);
    expect_hello(session);
    hang_up(session);
    sites_wait_for_reason(scene.site, "closed the connection");
    scene_free(&scene);
}

/* Of the connection whose keys open the next datagram at `port`; `count` if there is none. */
static unsigned index_of_sealer(struct port *port, SSL *session, unsigned count)
{
    struct port_datagram datagram;
    struct wire_header wire;
    uint8_t plain[WIRE_DATAGRAM_MAX];

    while (port_receive(port, &datagram, 1) == 0)
        sites_wait();
    memcpy(&wire, datagram.data, sizeof(wire));

    const struct seal_header header = {datagram.data, sizeof(wire), wire.number, 0};

    for (unsigned index = 0; index < count; index++) {
        struct seal_secret send, receive;

        assert_int_equal(tls_export_secrets(session, index, &send, &receive), 0);

        struct opener *opener = opener_new(&receive, NULL);
        int result =
            opener_open(opener, &header, datagram.data + sizeof(wire), wire.payload_length, plain);

        opener_free(opener);
        if (result == 0)
            return index;
    }
    return count;
}

/* They all number their packets from the same start, so a shared key would repeat its nonces. */
static void each_connection_has_its_own_port_and_keys(void **state)
{
    enum {
        CORES = 3
    };
    struct scene scene = {.site = peer_site_with_cores(CORES), .key = sites_key()};
    struct sockaddr_storage any_port = sites_address(LOOPBACK, 0);
    struct port *ports[CORES];
    char error[256];

    (void)state;
    assert_int_equal(port_open("udp", &any_port, CORES, ports, error, sizeof(error)), 0);
    scene.udp_port = endpoint_port(port_address(ports[0]));
    scene.cores = CORES;
    peer_site_trust_key(scene.site, "other", scene.key, NULL, 0);

    SSL *session = call(&scene);

    greet(&scene, session, PROTOCOL_VERSION, 1);
    expect_hello(session);
    for (unsigned i = 0; i < CORES; i++)
        assert_int_equal(index_of_sealer(ports[i], session, CORES), i);
    hang_up(session);
    peer_site_stop(scene.site);
    dataplane_stop(scene.site->options.dataplane);
    for (unsigned i = 0; i < CORES; i++)
        port_close(ports[i]);
}

static void cross_calls(bool site_has_the_lower_key)
{
    struct scene scene = scene_new(LOOPBACK, site_has_the_lower_key);
    SSL *from_site = secure(pick_up(&scene), scene.key, false);
    SSL *to_site = call(&scene);

    expect_hello(from_site);
    greet(&scene, to_site, PROTOCOL_VERSION, 1);
    if (site_has_the_lower_key) {
        expect_silence(to_site);
    } else {
        expect_hello(to_site);
        wait_until_closed(SSL_get_fd(from_site));
    }
    hang_up(from_site);
    hang_up(to_site);
    scene_free(&scene);
}

static void of_two_calls_that_cross_the_lower_keys_is_answered(void **state)
{
    (void)state;
    cross_calls(true);
    cross_calls(false);
}

static void a_call_that_was_overtaken_does_not_replace_the_link(void **state)
{
    struct scene scene = scene_new(NULL, true);
    SSL *late = call(&scene), *link = call(&scene), *next = call(&scene);

    (void)state;
    greet(&scene, link, PROTOCOL_VERSION, 2);
    expect_hello(link);
    greet(&scene, late, PROTOCOL_VERSION, 1);
    expect_silence(late);
    expect_silence(link);
    greet(&scene, next, PROTOCOL_VERSION, 3);
    expect_hello(next);
    wait_until_closed(SSL_get_fd(link));
    hang_up(late);
    hang_up(link);
    hang_up(next);
    scene_free(&scene);
}

static void a_foreign_caller_is_refused_but_a_port_check_is_not_counted(void **state)
{
    static const char request[] = "GET / HTTP/1.1\r\n\r\n";
    struct peer_site *site = peer_site_new();

    (void)state;
    close(call_from(LOOPBACK, site));
    int caller = call_from(LOOPBACK, site);
    assert_true(send(caller, request, strlen(request), 0) > 0);
    wait_until_closed(caller);
    close(caller);
    sites_run_for(20);
    assert_int_equal(peer_site_refused(site, "handshake"), 1);
}

static void silence_times_out_in_both_directions(void **state)
{
    struct scene scene = scene_new(LOOPBACK, true);

    (void)state;
    peer_site_stop(scene.site);
    scene.site->options.handshake_timeout_ms = 30;
    peer_site_start(scene.site);
    int caller = call_from(LOOPBACK, scene.site);
    wait_until_closed(caller);
    close(caller);
    sites_wait_for_reason(scene.site, "did not finish the handshake in time");
    assert_true(peer_site_refused(scene.site, "handshake") >= 2);
    scene_free(&scene);
}

static void a_crowd_displaces_only_its_own_and_a_peer_gets_through(void **state)
{
    enum {
        EXCESS = 20
    };
    struct peer_site *site = peer_site_new(), *peer = peer_site_new();
    int crowd[RECEPTION_CALLERS_MAX - 1 + EXCESS];

    (void)state;
    peer_site_stop(site);
    site->options.handshake_timeout_ms = 600000;
    peer_site_start(site);
    int slow_caller = call_from("127.0.0.3", site);
    for (size_t i = 0; i < G_N_ELEMENTS(crowd); i++)
        crowd[i] = call_from(LOOPBACK, site);
    wait_until_closed(crowd[EXCESS - 1]);
    assert_false(is_closed(crowd[EXCESS]));
    assert_int_equal(peer_site_refused(site, "handshake"), EXCESS);

    peer_site_trust(site, peer, NULL);
    peer_site_trust(peer, site, LOOPBACK);
    sites_wait_for_link(site, peer);
    assert_false(is_closed(slow_caller));
    close(slow_caller);
    for (size_t i = 0; i < G_N_ELEMENTS(crowd); i++)
        close(crowd[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sites_test(a_newer_caller_is_refused_and_told_our_version),
        sites_test(a_newer_listener_is_refused),
        sites_test(a_listener_that_is_not_spate_is_named),
        sites_test(a_hello_may_come_byte_by_byte_and_nothing_may_follow),
        sites_test(a_peer_removed_during_its_handshake_gets_no_link),
        sites_test(the_end_of_tcp_alone_takes_the_link_down),
        sites_test(each_connection_has_its_own_port_and_keys),
        sites_test(of_two_calls_that_cross_the_lower_keys_is_answered),
        sites_test(a_call_that_was_overtaken_does_not_replace_the_link),
        sites_test(a_foreign_caller_is_refused_but_a_port_check_is_not_counted),
        sites_test(silence_times_out_in_both_directions),
        sites_test(a_crowd_displaces_only_its_own_and_a_peer_gets_through),
    };

    return cmocka_run_group_tests(tests, sites_set_up, NULL);
}
