/* Reads of one object, through the real client, from a server that makes its content up. */
#include "controlplane/store/s3/download.h"
#include "controlplane/store/s3/reads.h"

#include "tests/unit/dataplane/testing.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MIB = 1 << 20,
    PIECE = MIB / 4,
    SIZE = 40 * MIB + 12345,
    CALLS = SIZE / MIB + 1,
    PERIOD = 1000003, /* of the content */
    WORKERS = 8,
    DISTANT_US = 20 * 1000,
    MEMORY = 128 * MIB,
};

static struct {
    int listener;
    GThread *acceptor;
    GPtrArray *connections; /* their threads */
    uint8_t pattern[2 * PERIOD];
    atomic_uint state; /* the object's */
    atomic_uint delay_us;
    atomic_uint body_max;  /* after which a connection is cut */
    atomic_uint stalls_at; /* the first request from this offset gets no answer */
    atomic_uint range_shift;
    atomic_uint requests;
    _Atomic uint64_t bytes_asked;
} server;

static struct bucket bucket;

static const uint8_t *content_at(uint64_t offset, unsigned state)
{
    return server.pattern + (offset + state) % PERIOD;
}

static bool send_reply(int socket, uint64_t from, uint64_t to)
{
    unsigned state = server.state;
    uint64_t cut = server.body_max ? MIN(to, from + server.body_max) : to;
    unsigned offset = from;

    if (from > 0 && atomic_compare_exchange_strong(&server.stalls_at, &offset, 0))
        return true;
    server.requests++;
    server.bytes_asked += to - from;
    g_usleep(server.delay_us);

    g_autofree char *head = g_strdup_printf(
        "HTTP/1.1 206 \r\nETag: \"%u\"\r\nLast-Modified: Thu, 01 Jan 1970 00:00:01 GMT\r\n"
        "Content-Length: %" PRIu64 "\r\nContent-Range: bytes %" PRIu64 "-%" PRIu64 "/%d\r\n\r\n",
        state, to - from, from, to - 1, SIZE);
    ssize_t sent = send(socket, head, strlen(head), MSG_NOSIGNAL);

    for (; sent > 0 && from < cut; from += MAX(sent, 0))
        sent = send(socket, content_at(from, state), MIN(cut - from, PERIOD), MSG_NOSIGNAL);
    return from == to;
}

static void *serve(void *context)
{
    int socket = GPOINTER_TO_INT(context);
    FILE *input = fdopen(socket, "r");
    uint64_t from = 0, to = SIZE;

    for (char line[1024], *dash; fgets(line, sizeof(line), input);) {
        if (g_str_has_prefix(line, "range: bytes=")) {
            from = g_ascii_strtoull(strchr(line, '=') + 1, &dash, 10) + server.range_shift;
            to = g_ascii_strtoull(dash + 1, NULL, 10) + 1 + server.range_shift;
        } else if (strcmp(line, "\r\n") == 0 && !send_reply(socket, from, to)) {
            break;
        }
    }
    fclose(input);
    return NULL;
}

static void *accept_all(void *unused)
{
    for (int socket; (socket = accept(server.listener, NULL, NULL)) >= 0;)
        g_ptr_array_add(server.connections, g_thread_new("serve", serve, GINT_TO_POINTER(socket)));
    return unused;
}

static int start(void **state)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof(address);

    (void)state;
    memset(&server, 0, sizeof(server));
    for (size_t i = 0; i < PERIOD; i++)
        server.pattern[i] = server.pattern[PERIOD + i] = (i * i * 2654435761U) >> 24;
    server.connections = g_ptr_array_new();
    server.listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(server.listener, (struct sockaddr *)&address, length), 0);
    assert_int_equal(getsockname(server.listener, (struct sockaddr *)&address, &length), 0);
    assert_int_equal(listen(server.listener, SOMAXCONN), 0);
    server.acceptor = g_thread_new("accept", accept_all, NULL);

    g_autofree char *endpoint = g_strdup_printf("http://127.0.0.1:%u", ntohs(address.sin_port));

    store_set_memory(MEMORY);
    bucket = (struct bucket){.prefix = ""};
    bucket.client = s3_client_new(
        "bucket", &(struct bucket_access){.endpoint = endpoint, .region = "us-east-1"});
    bucket.reads = bucket_reads_new(&bucket);
    return 0;
}

static int stop(void **state)
{
    struct budget_account account = {0};

    (void)state;
    bucket_reads_free(bucket.reads);
    s3_client_free(bucket.client);
    shutdown(server.listener, SHUT_RDWR);
    g_thread_join(server.acceptor);
    close(server.listener);
    for (guint i = 0; i < server.connections->len; i++)
        g_thread_join(server.connections->pdata[i]);
    g_ptr_array_unref(server.connections);
    /* That is all that one account may have, so nothing else is held. */
    store_set_memory(5 * (size_t)MIB);
    assert_true(budget_try(&account, 4 * (size_t)MIB));
    budget_give(&account, 4 * (size_t)MIB);
    return 0;
}

static struct store_reading first_state(const char *key)
{
    struct etag etag = etag_parse("0");

    return (struct store_reading){.key = key, .fingerprint = {etag_id(&etag), .size = SIZE}};
}

/* Reads four pieces of the first state. -EBADMSG if they are not its content. */
static int read_at(uint64_t offset, size_t piece_size)
{
    struct store_reading reading = first_state("key");
    struct store_piece pieces[4];
    uint8_t *data = g_malloc(G_N_ELEMENTS(pieces) * piece_size);

    for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++)
        pieces[i] = (struct store_piece){
            .offset = offset, .data = data + i * piece_size, .length = piece_size};

    int count = bucket_read(&bucket.store, &reading, pieces, G_N_ELEMENTS(pieces));
    int error = MIN(count, 0);
    uint64_t at = offset;

    for (int i = 0; i < count; at = pieces[i++].end) {
        if (pieces[i].offset != at || memcmp(pieces[i].data, content_at(at, 0), pieces[i].length))
            error = -EBADMSG;
    }
    g_free(data);
    return error || at == MIN(offset + 4 * piece_size, SIZE) ? error : -EBADMSG;
}

static void read_from(unsigned first_call)
{
    for (unsigned call = first_call; call < CALLS; call++)
        assert_int_equal(read_at((uint64_t)call * MIB, PIECE), 0);
}

struct pass {
    atomic_uint next;
    unsigned readers; /* each call is made so many times */
    atomic_int error;
};

static void *work(void *context)
{
    struct pass *pass = context;

    for (unsigned call; (call = pass->next++ / pass->readers) < CALLS;) {
        int error = read_at((uint64_t)call * MIB, PIECE);

        if (error)
            pass->error = error;
    }
    return NULL;
}

static int read_side_by_side(unsigned readers)
{
    struct pass pass = {.readers = readers};
    GThread *workers[WORKERS];

    for (size_t i = 0; i < WORKERS; i++)
        workers[i] = g_thread_new("work", work, &pass);
    for (size_t i = 0; i < WORKERS; i++)
        g_thread_join(workers[i]);
    return pass.error;
}

/* A server on a busy machine may pass for a distant one, so this may change nothing. */
static void show_server_near(void)
{
    for (unsigned i = 0; i < 10; i++)
        assert_int_equal(read_at(0, 1), 0);
    server.requests = 0;
    server.bytes_asked = 0;
}

static void calls_out_of_order_share_few_requests(void **state)
{
    (void)state;
    show_server_near();
    for (unsigned call = 0; call < CALLS; call++)
        assert_int_equal(read_at((uint64_t)(call + 1 < CALLS ? call ^ 3 : call) * MIB, PIECE), 0);
    assert_in_range(server.requests, 1, CALLS / 2);
}

static void a_distant_server_is_read_ahead(void **state)
{
    (void)state;
    server.delay_us = DISTANT_US;
    assert_int_equal(read_at(0, PIECE), 0);
    while (server.bytes_asked < SIZE / 4)
        g_usleep(1000);
    read_from(1);
    assert_in_range(server.requests, 2, CALLS / 2);
    assert_in_range(server.bytes_asked, SIZE, SIZE + SIZE / 2);
}

static void upcoming_objects_are_read_ahead_unless_they_have_been_read(void **state)
{
    struct store_reading next = first_state("next");
    struct store_reading last = first_state("last");
    uint8_t byte;
    struct store_piece piece = {.offset = SIZE - 1, .data = &byte, .length = 1};

    (void)state;
    server.delay_us = DISTANT_US;
    last.upcoming = &last;
    last.upcoming_count = 1;
    assert_int_equal(bucket_read(&bucket.store, &last, &piece, 1), 1);
    assert_int_equal(bucket.reads->account.held, 0);
    last.upcoming = &next;
    assert_int_equal(bucket_read(&bucket.store, &last, &piece, 1), 1);
    while (server.bytes_asked < SIZE / 4)
        g_usleep(1000);
}

static void a_straggling_request_is_made_again(void **state)
{
    (void)state;
    server.delay_us = DISTANT_US;
    server.stalls_at = 4 * MIB;
    store_set_memory(MEMORY / 2);
    read_from(0);
    assert_int_equal(server.stalls_at, 0);
}

static void workers_get_their_bytes_near_and_far_and_without_memory(void **state)
{
    (void)state;
    server.delay_us = DISTANT_US;
    for (unsigned round = 0; round < 8; round++) {
        if (round == 4) {
            server.delay_us = 0;
            show_server_near();
        }
        store_set_memory(round & 1 ? 0 : MEMORY);
        assert_int_equal(read_side_by_side(round & 2 ? 2 : 1), 0);
    }
}

static void pieces_of_any_size_and_place_are_read(void **state)
{
    static const size_t sizes[] = {1, 4097, 65536, 100003};
    static const uint64_t offsets[] = {0, 1, 65536, 7 * MIB + 3, SIZE - 70000, SIZE - 1, SIZE};

    (void)state;
    store_set_memory(8 * (size_t)MIB);
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(offsets); j++)
            assert_int_equal(read_at(offsets[j], sizes[i]), 0);
    }
}

static void a_stray_call_reads_no_more_than_it_wants(void **state)
{
    (void)state;
    assert_int_equal(read_at(20 * (uint64_t)MIB, PIECE), 0);
    assert_int_equal(server.bytes_asked, MIB);
}

static void bodies_that_are_cut_off_go_on(void **state)
{
    (void)state;
    server.body_max = 700001;
    assert_int_equal(read_side_by_side(1), 0);
}

static void two_states_are_never_mixed(void **state)
{
    int error = 0;

    (void)state;
    server.body_max = 700001;
    assert_int_equal(read_at(0, PIECE), 0);
    server.state++;
    for (unsigned call = 1; call < CALLS && !error; call++)
        error = read_at((uint64_t)call * MIB, PIECE);
    assert_int_equal(error, -ESTALE);
    assert_int_equal(read_side_by_side(1), -ESTALE);
}

static void a_reply_for_another_range_is_an_error(void **state)
{
    (void)state;
    server.range_shift = 1;
    assert_int_equal(read_at(20 * (uint64_t)MIB, PIECE), -STORE_ESERVER);
}

static void a_slow_reader_goes_on_after_its_request_was_ended(void **state)
{
    (void)state;
    show_server_near();
    for (unsigned call = 0; call < CALLS; call++) {
        assert_int_equal(read_at((uint64_t)call * MIB, PIECE), 0);
        downloads_expire(bucket.reads->downloads, g_get_monotonic_time() + 2 * G_USEC_PER_SEC);
    }
    assert_in_range(server.requests, 1, CALLS / 2);
}

static void nothing_is_held_once_a_reader_has_gone(void **state)
{
    (void)state;
    assert_int_equal(read_at(0, PIECE), 0);
    assert_true(downloads_expire(bucket.reads->downloads, 0));
    while (downloads_expire(bucket.reads->downloads, INT64_MAX))
        g_usleep(1000);
    assert_int_equal(bucket.reads->account.held, 0);
}

#define WITH_SERVER(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SERVER(calls_out_of_order_share_few_requests),
        WITH_SERVER(a_distant_server_is_read_ahead),
        WITH_SERVER(upcoming_objects_are_read_ahead_unless_they_have_been_read),
        WITH_SERVER(a_straggling_request_is_made_again),
        WITH_SERVER(workers_get_their_bytes_near_and_far_and_without_memory),
        WITH_SERVER(pieces_of_any_size_and_place_are_read),
        WITH_SERVER(a_stray_call_reads_no_more_than_it_wants),
        WITH_SERVER(bodies_that_are_cut_off_go_on),
        WITH_SERVER(two_states_are_never_mixed),
        WITH_SERVER(a_reply_for_another_range_is_an_error),
        WITH_SERVER(a_slow_reader_goes_on_after_its_request_was_ended),
        WITH_SERVER(nothing_is_held_once_a_reader_has_gone),
    };

    g_setenv("AWS_ACCESS_KEY_ID", "key", true);
    g_setenv("AWS_SECRET_ACCESS_KEY", "secret", true);
    g_unsetenv("AWS_PROFILE");
    /* A stall must be ended by the download, not by the client. */
    g_setenv("SPATE_S3_TIMEOUT", "600", true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
