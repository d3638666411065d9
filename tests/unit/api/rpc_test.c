#include "controlplane/api/events.h"
#include "controlplane/rpc/rpc.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define REQUEST(method) "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"" method "\"}\n"

struct fixture {
    struct event_base *base;
    struct home *home;
    struct rpc_server *server;
    int client;
    unsigned calls;
    struct rpc_call *held;
    unsigned cancelled;
    struct events *events;
    bool events_wanted;
};

static void count_cancellation(void *context)
{
    ((struct fixture *)context)->cancelled++;
}

static void note_wanted(void *context, bool is_wanted)
{
    ((struct fixture *)context)->events_wanted = is_wanted;
}

/* "hold" and "wait" are answered by the test; only "wait" can be cancelled. */
static void handle(void *context, struct rpc_call *call, const char *method, json_t *parameters)
{
    struct fixture *fixture = context;

    (void)parameters;
    fixture->calls++;
    if (strcmp(method, "wait") == 0)
        rpc_on_cancel(call, count_cancellation, fixture);
    if (strcmp(method, "wait") == 0 || strcmp(method, "hold") == 0)
        fixture->held = call;
    else if (strcmp(method, "events") == 0)
        events_subscribe(fixture->events, call);
    else
        rpc_reply(call, json_sprintf("%*s", strcmp(method, "large") == 0 ? 100000 : 0, method));
}

static void settle(const struct fixture *fixture)
{
    for (int turn = 0; turn < 8; turn++)
        event_base_loop(fixture->base, EVLOOP_NONBLOCK);
}

static int connect_client(const struct fixture *fixture)
{
    struct sockaddr_un address = control_address(fixture->home->path, fixture->home->fd);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    settle(fixture);
    return fd;
}

static int set_up(void **context)
{
    struct fixture *fixture = g_new0(struct fixture, 1);
    g_autofree char *path = g_dir_make_tmp("spate-rpc-XXXXXX", NULL);

    signal(SIGPIPE, SIG_IGN);
    fixture->base = event_base_new();
    fixture->events = events_new(note_wanted, fixture);
    fixture->home = home_open(path, NULL);
    fixture->server = rpc_listen(fixture->base, fixture->home, handle, fixture, NULL);
    fixture->client = connect_client(fixture);
    *context = fixture;
    return 0;
}

static int tear_down(void **context)
{
    g_autofree struct fixture *fixture = *context;

    close(fixture->client);
    rpc_close(fixture->server);
    events_free(fixture->events);
    event_base_free(fixture->base);
    int litter = rmdir(fixture->home->path);
    home_close(fixture->home);
    return litter;
}

static void say(const struct fixture *fixture, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t sent = send(fixture->client, text, left, 0);

        assert_true(sent > 0);
        text += sent;
        left -= sent;
        settle(fixture);
    }
}

/* All that has come is `count` lines, and has `words` in it. */
static void assert_heard(const struct fixture *fixture, unsigned count, const char *words)
{
    char text[4096] = {0};

    settle(fixture);
    recv(fixture->client, text, sizeof text - 1, 0);
    for (const char *at = text; *at; at++)
        count -= *at == '\n';
    if (count != 0 || !strstr(text, words))
        fail_msg("expected %s, heard %s", words, text);
}

static void hang_up(struct fixture *fixture)
{
    close(fixture->client);
    fixture->client = connect_client(fixture);
}

static void a_wrong_request_gets_one_error(void **state)
{
    static const char *const cases[][2] = {
        {"nonsense\n", "-32700"},
        {"\"\xff\x1b\"\n", "-32700"},
        {"{\"id\":1,\"id\":2}\n", "-32700"},
        {"7\n", "-32600"},
        {"[]\n", "-32600"},
        {"{}\n", "\"id\":null,\"error\":{\"code\":-32600"},
        {"{\"jsonrpc\":\"1.0\",\"id\":\"x\",\"method\":\"a\"}\n", "\"id\":\"x\",\"error\""},
        {"{\"jsonrpc\":\"2.0\",\"id\":[],\"method\":\"a\"}\n", "-32600"},
        {"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":7}\n", "-32600"},
        {"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"a\",\"param\":{}}\n", "-32600"},
        {"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"a\",\"params\":[1]}\n", "-32602"},
    };
    struct fixture *fixture = *state;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        say(fixture, cases[i][0]);
        assert_heard(fixture, 1, cases[i][1]);
    }
    assert_int_equal(fixture->calls, 0);
    say(fixture, "\n" REQUEST("after"));
    assert_heard(fixture, 1, "\"result\":\"after\"");
}

static void a_deep_or_huge_request_gets_one_error(void **state)
{
    struct fixture *fixture = *state;
    g_autofree char *deep = g_strnfill(100000, '[');
    g_autofree char *huge = g_strnfill((CONTROL_REQUEST_MIB_MAX + 1) << 20, ' ');

    say(fixture, deep);
    say(fixture, "\n");
    assert_heard(fixture, 1, "-32700");
    say(fixture, huge);
    assert_heard(fixture, 1, "at most 8 MiB");
    say(fixture, REQUEST("its end") REQUEST("after"));
    assert_heard(fixture, 1, "after");
}

static void answers_come_in_order_and_none_for_a_notification(void **state)
{
    struct fixture *fixture = *state;

    say(fixture, "{\"jsonrpc\":\"2.0\",\"method\":\"hold\"}\n" REQUEST("next"));
    assert_int_equal(fixture->calls, 1);
    rpc_reply(fixture->held, json_true());
    assert_heard(fixture, 1, "next");
}

static void a_client_that_only_stops_writing_is_answered(void **state)
{
    struct fixture *fixture = *state;

    say(fixture, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"wait\"}");
    shutdown(fixture->client, SHUT_WR);
    settle(fixture);
    assert_int_equal(fixture->cancelled, 0);
    rpc_reply(fixture->held, json_string("late"));
    assert_heard(fixture, 1, "late");
    assert_int_equal(recv(fixture->client, &(char){0}, 1, 0), 0);
}

static void a_client_that_goes_away_cancels_its_wait(void **state)
{
    struct fixture *fixture = *state;

    say(fixture, REQUEST("wait"));
    hang_up(fixture);
    assert_int_equal(fixture->cancelled, 1);

    say(fixture, REQUEST("hold"));
    hang_up(fixture);
    rpc_reply(fixture->held, json_string("for nobody"));
    assert_heard(fixture, 0, "");
}

static void a_client_that_does_not_read_is_not_served(void **state)
{
    struct fixture *fixture = *state;

    for (int i = 0; i < 100; i++)
        say(fixture, REQUEST("large"));
    assert_in_range(fixture->calls, 1, 50);
}

static void a_client_too_many_is_told(void **state)
{
    struct fixture *fixture = *state;
    int others[RPC_CONNECTIONS_MAX - 1];

    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        others[i] = connect_client(fixture);

    int first = fixture->client;
    fixture->client = connect_client(fixture);
    assert_heard(fixture, 1, "limit");
    close(first);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        close(others[i]);
    settle(fixture);
    hang_up(fixture);
    say(fixture, REQUEST("again"));
    assert_heard(fixture, 1, "again");
}

static void subscribe(const struct fixture *fixture, const char *answer)
{
    say(fixture, REQUEST("events"));
    assert_heard(fixture, 1, answer);
}

static void events_are_wanted_only_while_somebody_subscribes(void **state)
{
    struct fixture *fixture = *state;
    int subscribers[EVENTS_SUBSCRIBERS_MAX];

    for (size_t i = 0; i < G_N_ELEMENTS(subscribers); i++) {
        subscribe(fixture, "\"subscribed\":true");
        subscribers[i] = fixture->client;
        fixture->client = connect_client(fixture);
    }
    subscribe(fixture, "limit");
    for (size_t i = 0; i < G_N_ELEMENTS(subscribers); i++) {
        assert_true(fixture->events_wanted);
        close(subscribers[i]);
        settle(fixture);
    }
    assert_false(fixture->events_wanted);
}

static GStrv hear_lines(const struct fixture *fixture)
{
    g_autoptr(GString) heard = g_string_new(NULL);
    char buffer[64 * 1024];

    settle(fixture);
    for (ssize_t got; (got = recv(fixture->client, buffer, sizeof buffer, 0)) > 0; settle(fixture))
        g_string_append_len(heard, buffer, got);
    return g_strsplit(g_strchomp(heard->str), "\n", -1);
}

static void a_slow_subscriber_is_told_what_it_lost(void **state)
{
    enum {
        SIZE = 1000,
        COUNT = 3 * EVENTS_BACKLOG_BYTES / SIZE
    };
    struct fixture *fixture = *state;
    json_auto_t *batch = json_pack("[{so}]", "key", json_sprintf("%*s", SIZE, ""));

    subscribe(fixture, "subscribed");
    for (int i = 0; i < COUNT; i++) {
        events_publish(fixture->events, batch);
        event_base_loop(fixture->base, EVLOOP_NONBLOCK);
    }

    g_auto(GStrv) lines = hear_lines(fixture);
    unsigned kept = g_strv_length(lines) - 1;
    g_autofree char *notice =
        g_strdup_printf("\"dropped\",\"store\":null,\"count\":%u}", COUNT - kept);
    assert_in_range(kept, COUNT / 4, COUNT * 2 / 3);
    assert_non_null(strstr(lines[kept], notice));

    events_publish_link(fixture->events, "tokyo", NULL);
    assert_heard(fixture, 1, "\"link\",\"store\":null,\"peer\":\"tokyo\",\"reason\":null");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_wrong_request_gets_one_error, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_deep_or_huge_request_gets_one_error, set_up, tear_down),
        cmocka_unit_test_setup_teardown(answers_come_in_order_and_none_for_a_notification, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_client_that_only_stops_writing_is_answered, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_client_that_goes_away_cancels_its_wait, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_client_that_does_not_read_is_not_served, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_client_too_many_is_told, set_up, tear_down),
        cmocka_unit_test_setup_teardown(events_are_wanted_only_while_somebody_subscribes, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_slow_subscriber_is_told_what_it_lost, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
