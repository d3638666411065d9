#include "controlplane/api/http.h"

#include <errno.h>
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    FOR_EVER_MS = 3600 * 1000,
    TURNS_MAX = 60 * 1000,
};

static struct http_options options;
static struct http_server *server;
static GQueue held;
static GArray *clients;

static void hold(void *context, struct http_call *call, const struct http_request *request)
{
    (void)context;
    if (request->authorization)
        http_trust(call);
    g_queue_push_tail(&held, call);
}

static void start(unsigned patience_ms)
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    options = (struct http_options){event_base_new(), .handle = hold, .patience_ms = patience_ms};
    clients = g_array_new(FALSE, FALSE, sizeof(int));
    for (int tries = 0; !server; tries++) {
        assert_true(tries < 100);
        address.sin_port = htons((uint16_t)g_random_int_range(10000, 20000));
        memcpy(&options.address, &address, sizeof(address));
        server = http_listen(&options, NULL);
    }
}

static int stop(void **state)
{
    (void)state;
    while (held.head)
        http_answer(g_queue_pop_head(&held), STATUS_OK, "ok");
    g_clear_pointer(&server, http_close);
    event_base_loop(options.base, EVLOOP_NONBLOCK);
    event_base_free(options.base);
    for (guint i = 0; i < clients->len; i++)
        close(g_array_index(clients, int, i));
    g_array_unref(clients);
    return 0;
}

static void turn(int *turns)
{
    assert_true(++*turns < TURNS_MAX);
    event_base_loop(options.base, EVLOOP_NONBLOCK);
    if (*turns > 1)
        g_usleep(1000);
}

static void say(int client, const char *text)
{
    send(client, text, strlen(text), MSG_DONTWAIT);
}

static int dial(void)
{
    int client = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(
        connect(client, (struct sockaddr *)&options.address, sizeof(struct sockaddr_in)), 0);
    g_array_append_val(clients, client);
    turn(&(int){0});
    return client;
}

static int ask(int client)
{
    guint before = held.length;

    say(client, "GET / HTTP/1.1\r\nAuthorization: yes\r\n\r\n");
    for (int turns = 0; held.length == before;)
        turn(&turns);
    return client;
}

static void answer(int client)
{
    char reply[512] = "";

    http_answer(g_queue_pop_head(&held), STATUS_OK, "ok");
    for (int turns = 0; recv(client, reply, sizeof(reply) - 1, MSG_DONTWAIT) < 0;)
        turn(&turns);
    assert_true(g_str_has_prefix(reply, "HTTP/1.1 200 OK"));
}

/* Goes on sending `text` meanwhile. */
static void await_close(int client, const char *text)
{
    char byte;

    for (int turns = 0; recv(client, &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN; turn(&turns))
        say(client, text);
}

static void cuts_off_a_request_that_trickles(void **state)
{
    (void)state;
    start(20);
    await_close(dial(), "G");
    await_close(dial(), "");
    assert_int_equal(http_dropped(server), 2);
}

static void cuts_off_an_endless_chunk_size(void **state)
{
    g_autofree char *digits = g_strnfill(16384, '0');

    (void)state;
    start(FOR_EVER_MS);
    int client = dial();
    say(client, "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
    await_close(client, digits);
    assert_int_equal(http_dropped(server), 1);
}

static void strangers_make_room_and_a_trusted_client_stays(void **state)
{
    (void)state;
    start(FOR_EVER_MS);
    int trusted = ask(dial());
    answer(trusted);
    int first = dial();
    for (int i = 0; i < HTTP_CONNECTIONS_MAX - 1; i++)
        dial();
    await_close(first, "");
    assert_int_equal(http_dropped(server), 1);
    answer(ask(trusted));
}

static void calls_under_way_keep_their_connections(void **state)
{
    (void)state;
    start(FOR_EVER_MS);
    int first = ask(dial());
    for (int i = 1; i < HTTP_CONNECTIONS_MAX; i++)
        ask(dial());
    await_close(dial(), "");
    answer(first);
    ask(dial());
    await_close(first, "");
}

static void answers_a_client_that_has_gone(void **state)
{
    (void)state;
    start(FOR_EVER_MS);
    shutdown(ask(dial()), SHUT_RDWR);
    int next = ask(dial());
    http_answer(g_queue_pop_head(&held), STATUS_UNAVAILABLE, "too late");
    answer(next);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(cuts_off_a_request_that_trickles, stop),
        cmocka_unit_test_teardown(cuts_off_an_endless_chunk_size, stop),
        cmocka_unit_test_teardown(strangers_make_room_and_a_trusted_client_stays, stop),
        cmocka_unit_test_teardown(calls_under_way_keep_their_connections, stop),
        cmocka_unit_test_teardown(answers_a_client_that_has_gone, stop),
    };

    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
