/* The client against a scripted server on loopback. */
#include "controlplane/store/s3/bucket.h"
#include "controlplane/store/s3/term.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define COMPLAINT(status, code) status " <Error><Code>" code "</Code></Error>"

enum {
    LARGE = 2 << 20
};

/* An answer is a status, a space and a body; "hang up"; "cut"; "large"; or "stall" but for a HEAD.
 */
static struct server {
    int listener;
    GThread *acceptor;
    GMutex lock;
    const char *const *script; /* for one request after another; the last answer stays */
    atomic_uint requests;
    struct s3_client *client;
} server;

static const char *next_answer(void)
{
    g_mutex_lock(&server.lock);
    const char *answer = server.script[0];
    server.script += server.script[1] != NULL;
    server.requests++;
    g_mutex_unlock(&server.lock);
    return answer;
}

static bool read_request(FILE *from, bool *is_head)
{
    char line[4096];
    size_t length = 0;
    for (size_t i = 0; fgets(line, sizeof line, from); i++) {
        if (i == 0)
            *is_head = g_str_has_prefix(line, "HEAD ");
        if (g_str_has_prefix(line, "Content-Length:"))
            length = g_ascii_strtoull(strchr(line, ' '), NULL, 10);
        if (strcmp(line, "\r\n") != 0)
            continue;
        while (length > 0 && !feof(from) && !ferror(from))
            length -= fread(line, 1, MIN(length, sizeof line), from);
        return length == 0;
    }
    return false;
}

static bool answer_request(int socket, bool is_head)
{
    const char *answer = next_answer();
    if ((strcmp(answer, "stall") == 0 && !is_head) || strcmp(answer, "hang up") == 0)
        return answer[0] == 's';
    bool is_cut = strcmp(answer, "cut") == 0, has_status = g_ascii_isdigit(answer[0]);
    g_autofree char *body = has_status ? g_strdup(answer + 4) : g_strnfill(LARGE, 'x');
    g_autofree char *reply =
        g_strdup_printf("HTTP/1.1 %.3s X\r\nContent-Length: %zu\r\n\r\n%s",
                        has_status ? answer : "200", strlen(body) + is_cut, is_head ? "" : body);
    return send(socket, reply, strlen(reply), MSG_NOSIGNAL) > 0 && !is_cut;
}

static void *serve(void *context)
{
    int socket = GPOINTER_TO_INT(context);
    FILE *from = fdopen(socket, "r");
    bool is_head = false;
    while (read_request(from, &is_head) && answer_request(socket, is_head))
        continue;
    fclose(from);
    return NULL;
}

static void *accept_all(void *context)
{
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    for (int socket; (socket = accept(server.listener, NULL, NULL)) >= 0;)
        g_ptr_array_add(threads, g_thread_new("connection", serve, GINT_TO_POINTER(socket)));
    for (size_t i = 0; i < threads->len; i++)
        g_thread_join(threads->pdata[i]);
    return context;
}

static char *start(const char *const *script, const char *timeout)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    g_setenv("SPATE_S3_TIMEOUT", timeout, true);
    server = (struct server){.listener = socket(AF_INET, SOCK_STREAM, 0), .script = script};
    assert_int_equal(bind(server.listener, (struct sockaddr *)&address, length), 0);
    assert_int_equal(getsockname(server.listener, (struct sockaddr *)&address, &length), 0);
    assert_int_equal(listen(server.listener, 1024), 0);
    server.acceptor = g_thread_new("acceptor", accept_all, NULL);
    return g_strdup_printf("http://127.0.0.1:%d", ntohs(address.sin_port));
}

static void connect_to(const char *const *script, const char *timeout)
{
    g_autofree char *url = start(script, timeout);
    server.client = s3_client_new("bucket", &(struct bucket_access){.endpoint = url});
}

static void stop(void)
{
    g_clear_pointer(&server.client, s3_client_free);
    shutdown(server.listener, SHUT_RDWR);
    g_thread_join(server.acceptor);
    close(server.listener);
}

static void until_reaches(const atomic_uint *count, unsigned least)
{
    while (*count < least)
        g_usleep(1000);
}

static int perform(struct s3_request *request)
{
    s3_perform(server.client, &request, 1);
    return request->error;
}

static void tries_again_what_may_pass(void **state)
{
    static const char *const mishaps[] = {
        COMPLAINT("500", "InternalError"),
        COMPLAINT("503", "SlowDown"),
        "502 <html>",
        "504 ",
        "404 ",
        "404 <html/>",
        "429 ",
        COMPLAINT("409", "ConditionalRequestConflict"),
        COMPLAINT("400", "RequestTimeout"),
        COMPLAINT("400", "BadDigest"),
        COMPLAINT("200", "InternalError"),
        "200 <Result>",
        "hang up",
        "cut",
    };
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(mishaps); i++) {
        const char *script[] = {mishaps[i], "200 <Result/>", NULL};
        g_auto(s3_request) request;
        connect_to(script, "600");
        s3_request_init(&request, "POST", "key");
        request.may_fail_inside = true;
        assert_int_equal(perform(&request), 0);
        assert_int_equal(request.attempts, 2);
        assert_int_equal(request.reply->len, strlen("<Result/>"));
        stop();
    }
}

static int ask(const char *method, const char *object, const char *upload)
{
    g_auto(s3_request) request;
    s3_request_init(&request, method, object);
    if (upload)
        s3_query(&request, "uploadId", upload);
    return perform(&request);
}

static void begins_no_visible_write_after_the_term(void **state)
{
    struct lease_term term = {0};
    (void)state;
    connect_to((const char *[]){"200 ", NULL}, "600");
    write_term_init(s3_client_term(server.client), &term, ".spate/");
    assert_int_equal(ask("PUT", "key", NULL), -STORE_ELEASE);
    assert_int_equal(ask("DELETE", "key", NULL), -STORE_ELEASE);
    assert_int_equal(ask("POST", "key", "1"), -STORE_ELEASE);
    assert_int_equal(server.requests, 0);
    assert_int_equal(ask("GET", "key", NULL), 0);
    assert_int_equal(ask("DELETE", "key", "1"), 0);
    assert_int_equal(ask("PUT", ".spate/probe/1", NULL), 0);
    term.ends_ns = INT64_MAX;
    assert_int_equal(ask("PUT", "key", NULL), 0);
    assert_false(write_term_take_unanswered(s3_client_term(server.client), "key"));
    stop();
}

static void *end_term_once_asked(void *term)
{
    until_reaches(&server.requests, 1);
    ((struct lease_term *)term)->ends_ns = 0;
    return NULL;
}

static void notes_an_unanswered_write_and_does_not_repeat_it_after_the_term(void **state)
{
    struct lease_term term = {INT64_MAX};
    (void)state;
    connect_to((const char *[]){"hang up", NULL}, "600");
    write_term_init(s3_client_term(server.client), &term, ".spate/");
    GThread *ender = g_thread_new("ender", end_term_once_asked, &term);
    assert_int_equal(ask("PUT", "key", NULL), -STORE_ELEASE);
    g_thread_join(ender);
    assert_true(write_term_take_unanswered(s3_client_term(server.client), "key"));
    stop();
}

static void gives_each_refusal_its_meaning(void **state)
{
    static const struct {
        const char *answer;
        int error;
    } cases[] = {
        {COMPLAINT("404", "NoSuchKey"), -ENOENT},
        {COMPLAINT("404", "NoSuchBucket"), -ENOMEDIUM},
        {COMPLAINT("404", "NoSuchRoute"), -STORE_EREFUSED},
        {COMPLAINT("412", "PreconditionFailed"), -ESTALE},
        {COMPLAINT("403", "AccessDenied"), -EACCES},
        {COMPLAINT("403", "InvalidObjectState"), -STORE_EARCHIVED},
        {COMPLAINT("403", "InvalidAccessKeyId"), -STORE_EUNREACHABLE},
        {COMPLAINT("400", "KeyTooLongError"), -STORE_ENAME},
        {COMPLAINT("507", "XMinioStorageFull"), -STORE_EFULL},
        {COMPLAINT("400", "Odd\xc2\x9b\nthe-token"), -STORE_EREFUSED},
    };
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const char *script[] = {cases[i].answer, NULL};
        connect_to(script, "600");
        for (int is_head = 0; is_head <= 1; is_head++) {
            g_auto(s3_request) request;
            s3_request_init(&request, is_head ? "HEAD" : "GET", "key");
            assert_int_equal(perform(&request), cases[i].error);
            assert_false(request.is_outage || strpbrk(request.problem, "\n\x9b") ||
                         strstr(request.problem, "the-token"));
        }
        stop();
    }
}

static void counts_a_request_that_a_kept_connection_lost(void **state)
{
    g_auto(s3_request) request;
    (void)state;
    connect_to((const char *[]){"200 ", "hang up", "200 ", NULL}, "600");
    s3_request_init(&request, "PUT", "key");
    assert_int_equal(perform(&request), 0);
    assert_int_equal(perform(&request), 0);
    assert_int_equal(request.attempts, 2);
    stop();
}

struct crowd {
    struct s3_request *requests;
    size_t count;
    atomic_uint ended;
    atomic_uint paused;
    atomic_bool is_held;
};

static void count_end(struct s3_request *request)
{
    ((struct crowd *)request->context)->ended++;
}

static bool is_held(struct s3_request *request)
{
    struct crowd *crowd = request->context;
    bool holds = crowd->is_held;
    crowd->paused += holds;
    return holds;
}

static ssize_t fill(struct s3_request *request, uint64_t offset, uint8_t *to, size_t room)
{
    memset(to, 'x', room);
    return offset > 0 && is_held(request) ? 0 : (ssize_t)room;
}

static int take(struct s3_request *request, uint64_t offset, struct bytes data)
{
    if (offset + data.length == LARGE && is_held(request))
        return 0;
    g_byte_array_append(request->reply, data.data, data.length);
    return request->reply->len == offset + data.length ? 1 : -EIO;
}

static void submit(struct crowd *crowd, size_t count, const char *method)
{
    crowd->count = count;
    crowd->requests = g_new(struct s3_request, count);
    for (struct s3_request *request = crowd->requests; count-- > 0; request++) {
        s3_request_init(request, method, "key");
        request->done = count_end;
        request->context = crowd;
        request->take = strcmp(method, "GET") == 0 ? take : NULL;
        request->fill = strcmp(method, "PUT") == 0 ? fill : NULL;
        request->body.length = request->fill ? LARGE : 0;
        s3_submit(server.client, request);
    }
}

static void assert_all_end(struct crowd *crowd, int error)
{
    until_reaches(&crowd->ended, crowd->count);
    for (size_t i = 0; i < crowd->count; i++) {
        assert_int_equal(crowd->requests[i].error, error);
        if (crowd->requests[i].take && !error)
            assert_int_equal(crowd->requests[i].reply->len, LARGE);
        s3_request_clear(&crowd->requests[i]);
    }
    g_free(crowd->requests);
}

static void a_paused_request_holds_no_other_up(void **state)
{
    static const char *const kinds[][2] = {{"PUT", "200 "}, {"GET", "large"}};
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        struct crowd crowd = {.is_held = true};
        const char *script[] = {kinds[i][1], NULL};
        connect_to(script, "600");
        submit(&crowd, 40, kinds[i][0]);
        until_reaches(&crowd.paused, crowd.count);
        assert_int_equal(crowd.ended, 0);
        crowd.is_held = false;
        for (size_t j = 0; j < crowd.count; j++)
            s3_wake(server.client, &crowd.requests[j]);
        assert_all_end(&crowd, 0);
        stop();
    }
}

static void a_small_request_passes_uploads_and_an_interruption_ends_them(void **state)
{
    struct crowd crowd = {0};
    g_auto(s3_request) request;
    (void)state;
    connect_to((const char *[]){"stall", NULL}, "600");
    submit(&crowd, 100, "PUT");
    until_reaches(&server.requests, 30);
    s3_request_init(&request, "HEAD", "key");
    assert_int_equal(perform(&request), 0);
    s3_cancel(server.client, &crowd.requests[0]);
    until_reaches(&crowd.ended, 1);
    s3_client_interrupt(server.client);
    assert_all_end(&crowd, -ECANCELED);
    stop();
}

static void a_backlog_does_not_wait_out_a_silent_server(void **state)
{
    struct crowd crowd = {0};
    (void)state;
    connect_to((const char *[]){"stall", NULL}, "0.1");
    submit(&crowd, 5000, "DELETE");
    until_reaches(&crowd.ended, crowd.count);
    assert_true(crowd.requests[crowd.count - 1].is_outage);
    assert_all_end(&crowd, -STORE_EUNREACHABLE);
    assert_in_range(server.requests, 0, crowd.count / 2);
    stop();
}

#define LISTING(entries, end) "200 <ListBucketResult>" entries end "</ListBucketResult>"
#define ONE_KEY "<Contents><Key>in/a</Key></Contents>"
#define LAST "<IsTruncated>false</IsTruncated>"
#define GOES_ON "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>"
#define NO_KEY COMPLAINT("404", "NoSuchKey")

static void a_key_with_dots_is_gone_or_refused_only_on_the_servers_word(void **state)
{
    static const struct {
        const char *script[7];
        int result;
    } cases[] = {
        {{LISTING("", LAST), NO_KEY}, -ENOENT},
        {{LISTING(ONE_KEY, LAST), NO_KEY}, -ENOENT},
        {{LISTING("", LAST), "200 "}, -STORE_ENAME},
        {{LISTING("", GOES_ON), LISTING(ONE_KEY, LAST), NO_KEY, NO_KEY, "200 "}, 0},
        {{LISTING("", GOES_ON)}, -STORE_ESERVER},
        {{"200 <Nonsense/>"}, -STORE_ESERVER},
        {{NO_KEY}, -STORE_EREFUSED},
    };
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        connect_to(cases[i].script, "600");
        struct bucket bucket = {.client = server.client, .prefix = "in/"};
        assert_int_equal(bucket_check_key(&bucket, "../out"), cases[i].result);
        assert_int_equal(bucket.keeps_dots, cases[i].result == 0);
        stop();
    }
}

static void a_key_of_a_source_cannot_lead_out_of_its_folder(void **state)
{
    (void)state;
    for (int resolves = 0; resolves <= 1; resolves++) {
        const char *listing = LISTING(ONE_KEY, LAST);
        const char *keeping[] = {listing, NO_KEY, NO_KEY, "200 ", listing, "200 ", NULL};
        const char *resolving[] = {listing, "200 ", listing, "200 ", listing, "200 ", NULL};
        struct bucket bucket = {.prefix = "in/"};
        connect_to(resolves ? resolving : keeping, "600");
        bucket.client = server.client;
        assert_int_equal(bucket_check_key(&bucket, "a//./b../..."), 0);
        assert_int_equal(bucket_check_key(&bucket, ".spate/identity"), -STORE_ENAME);
        assert_int_equal(bucket_check_key(&bucket, "\xff"), -STORE_ENAME);
        assert_int_equal(server.requests, 0);
        assert_int_equal(bucket_check_key(&bucket, "../out"), resolves ? -STORE_ENAME : 0);
        assert_int_equal(bucket_check_key(&bucket, "b/../.."), resolves ? -STORE_ENAME : 0);
        assert_int_equal(bucket_check_key(&bucket, "\\..\\out"), -STORE_ENAME);
        stop();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tries_again_what_may_pass),
        cmocka_unit_test(begins_no_visible_write_after_the_term),
        cmocka_unit_test(notes_an_unanswered_write_and_does_not_repeat_it_after_the_term),
        cmocka_unit_test(gives_each_refusal_its_meaning),
        cmocka_unit_test(counts_a_request_that_a_kept_connection_lost),
        cmocka_unit_test(a_paused_request_holds_no_other_up),
        cmocka_unit_test(a_small_request_passes_uploads_and_an_interruption_ends_them),
        cmocka_unit_test(a_backlog_does_not_wait_out_a_silent_server),
        cmocka_unit_test(a_key_with_dots_is_gone_or_refused_only_on_the_servers_word),
        cmocka_unit_test(a_key_of_a_source_cannot_lead_out_of_its_folder),
    };
    static const char *const variables[][2] = {
        {"AWS_ACCESS_KEY_ID", "id"},        {"AWS_SECRET_ACCESS_KEY", "secret"},
        {"AWS_SESSION_TOKEN", "the-token"}, {"AWS_PROFILE", ""},
        {"AWS_CONFIG_FILE", "/dev/null"},   {"AWS_SHARED_CREDENTIALS_FILE", "/dev/null"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        g_setenv(variables[i][0], variables[i][1], true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
