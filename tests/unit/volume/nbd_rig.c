#include "tests/unit/volume/nbd_rig.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/thread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    PATIENCE_SECONDS = 30
};

static int carry_out(struct nbd_rig *rig, const struct volume_request *request)
{
    bool is_kept = request->offset + request->length <= RIG_CONTENT;

    if (rig->error &&
        (request->action == VOLUME_FLUSH || rig->faulty_offset - request->offset < request->length))
        return rig->error;
    if (request->action == VOLUME_ZERO)
        rig->zeroed[request->keep_allocated] += request->length;
    if (request->action == VOLUME_ZERO && is_kept)
        memset(rig->content + request->offset, 0, request->length);
    else if (request->action == VOLUME_WRITE && is_kept)
        memcpy(rig->content + request->offset, request->chunk->data, request->length);
    else if (request->action == VOLUME_READ && is_kept)
        memcpy(request->chunk->data, rig->content + request->offset, request->length);
    else if (request->action == VOLUME_READ)
        memset(request->chunk->data, 0, request->length);
    return 0;
}

/* The newest first, since no order is promised. */
static void work(struct errand *errand)
{
    struct nbd_rig *rig = CONTAINER_OF(errand, struct nbd_rig, work);
    struct volume_request *request;

    rig->has_work = false;
    while (!rig->is_holding && (request = g_queue_pop_tail(&rig->waiting))) {
        rig->waiting_count--;
        request->done(request, carry_out(rig, request));
    }
}

static void ask_for_work(void *context)
{
    struct nbd_rig *rig = context;

    if (!rig->has_work)
        ring_post(rig->ring, &rig->work);
    rig->has_work = true;
}

static void submit(void *context, struct volume_request *request)
{
    struct nbd_rig *rig = context;

    if (request->action == VOLUME_FLUSH) {
        rig->flushes_too_soon += rig->waiting.length > 0;
    } else {
        uint32_t longest = request->action == VOLUME_ZERO ? VOLUME_ZERO_MAX : CHUNK_PAYLOAD;

        g_assert(request->length > 0 && request->offset % longest + request->length <= longest);
    }
    if (request->action == VOLUME_WRITE)
        memset(request->chunk->data + request->length, 0xee, VOLUME_TRAILER);
    g_queue_push_tail(&rig->waiting, request);
    rig->most_waiting = MAX(rig->most_waiting, rig->waiting.length);
    rig->submitted[request->action]++;
    rig->waiting_count++;
    ask_for_work(rig);
}

static void end_turn(void *context)
{
    struct nbd_rig *rig = context;

    if (!rig->export)
        return;
    nbd_export_end_turn(rig->export);
    rig->clients = nbd_export_clients(rig->export);
}

static void open_export(void *context)
{
    struct nbd_rig *rig = context;
    const struct nbd_volume volume = {RIG_VOLUME, rig->ring, rig->pool, rig->memory, submit, rig};

    rig->export = nbd_export_new(rig->server, &volume);
}

static void on_freed(void *context)
{
    struct nbd_rig *rig = context;

    rig->export = NULL;
    ring_stop(rig->ring);
}

static void close_export(void *context)
{
    nbd_export_free(((struct nbd_rig *)context)->export, on_freed, context);
}

static void *run_control(void *base)
{
    event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
    return NULL;
}

struct nbd_rig *nbd_rig_start(uint64_t size, size_t memory)
{
    struct nbd_rig *rig = g_new0(struct nbd_rig, 1);

    evthread_use_pthreads();
    rig->directory = g_dir_make_tmp("spate-nbd-XXXXXX", NULL);
    rig->path = g_build_filename(rig->directory, "nbd.sock", NULL);
    rig->base = event_base_new();
    rig->server = nbd_server_start(rig->base, rig->path, NULL);
    rig->ring = ring_start((struct ring_hooks){.end_turn = end_turn, .context = rig}, NULL);
    assert_non_null(rig->server);
    assert_non_null(rig->ring);
    rig->control = g_thread_new("control", run_control, rig->base);
    rig->pool = chunk_pool_new();
    rig->memory = memory;
    rig->content = g_malloc0(RIG_CONTENT);
    rig->work.run = work;
    ring_call(rig->ring, open_export, rig);
    nbd_rig_serve(rig, size);
    return rig;
}

void nbd_rig_free(struct nbd_rig *rig)
{
    nbd_rig_release(rig);
    ring_call(rig->ring, close_export, rig);
    ring_free(rig->ring);
    event_base_loopexit(rig->base, NULL);
    g_thread_join(rig->control);
    nbd_server_free(rig->server);
    event_base_free(rig->base);
    chunk_pool_free(rig->pool);
    assert_int_equal(rmdir(rig->directory), 0);
    g_free(rig->content);
    g_free(rig->path);
    g_free(rig->directory);
    g_free(rig);
}

struct change {
    struct nbd_rig *rig;
    const char *reason;
};

static void apply_change(void *context)
{
    const struct change *change = context;

    if (change->reason)
        nbd_export_withdraw(change->rig->export, change->reason);
    else
        nbd_export_serve(change->rig->export, change->rig->size);
}

void nbd_rig_serve(struct nbd_rig *rig, uint64_t size)
{
    rig->size = size;
    ring_call(rig->ring, apply_change, &(struct change){rig, NULL});
}

void nbd_rig_withdraw(struct nbd_rig *rig, const char *reason)
{
    ring_call(rig->ring, apply_change, &(struct change){rig, reason});
}

void nbd_rig_release(struct nbd_rig *rig)
{
    rig->is_holding = false;
    ring_call(rig->ring, ask_for_work, rig);
}

void nbd_rig_await(const atomic_uint *counter, unsigned value)
{
    int64_t deadline = g_get_monotonic_time() + SECONDS(PATIENCE_SECONDS);

    while (*counter != value && g_get_monotonic_time() < deadline)
        g_usleep(200);
    assert_int_equal(*counter, value);
}

int nbd_dial(const struct nbd_rig *rig)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    g_strlcpy(address.sun_path, rig->path, sizeof address.sun_path);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

/* The numbers are spelled out, so that a slip in protocol.h shows. */
int nbd_greet(const struct nbd_rig *rig, uint32_t flags)
{
    int fd = nbd_dial(rig);
    char greeting[18];

    nbd_get(fd, greeting, sizeof greeting);
    assert_memory_equal(greeting, "NBDMAGICIHAVEOPT\0\3", sizeof greeting);
    nbd_put(fd, &(uint32_t){htobe32(flags)}, 4);
    return fd;
}

int nbd_join(const struct nbd_rig *rig)
{
    int fd = nbd_greet(rig, NBD_FLAG_FIXED_NEWSTYLE);

    nbd_put_choice(fd, NBD_OPT_GO, RIG_VOLUME);
    nbd_expect_description(fd, NBD_OPT_GO, rig->size);
    return fd;
}

void nbd_put(int fd, const void *bytes, size_t length)
{
    if (length > 0)
        assert_int_equal(send(fd, bytes, length, MSG_NOSIGNAL), length);
}

void nbd_get(int fd, void *bytes, size_t length)
{
    if (length > 0)
        assert_int_equal(recv(fd, bytes, length, MSG_WAITALL), length);
}

uint64_t nbd_get_number(int fd, size_t size)
{
    uint8_t bytes[8] = {0};
    uint64_t value = 0;

    nbd_get(fd, bytes, size);
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

size_t nbd_get_end(int fd)
{
    uint8_t bytes[64 * 1024];
    size_t total = 0;
    ssize_t length;

    while ((length = recv(fd, bytes, sizeof bytes, 0)) > 0)
        total += (size_t)length;
    assert_true(length == 0 || errno == ECONNRESET);
    close(fd);
    return total;
}

static void put_and_free(int fd, GByteArray *bytes)
{
    nbd_put(fd, bytes->data, bytes->len);
    g_byte_array_unref(bytes);
}

void nbd_put_option(int fd, uint32_t option, const void *data, size_t length)
{
    GByteArray *bytes = g_byte_array_append(g_byte_array_new(), (const uint8_t *)"IHAVEOPT", 8);

    nbd_append(bytes, option, 4);
    nbd_append(bytes, length, 4);
    put_and_free(fd, length > 0 ? g_byte_array_append(bytes, data, length) : bytes);
}

void nbd_put_choice(int fd, uint32_t option, const char *name)
{
    GByteArray *data = g_byte_array_new();

    nbd_append(data, strlen(name), 4);
    g_byte_array_append(data, (const uint8_t *)name, strlen(name));
    nbd_append(data, 2, 2);
    nbd_append(data, NBD_INFO_BLOCK_SIZE, 2);
    nbd_append(data, 999, 2); /* to be ignored */
    nbd_put_option(fd, option, data->data, data->len);
    g_byte_array_unref(data);
}

size_t nbd_expect_option_reply(int fd, uint32_t option, uint32_t type)
{
    assert_int_equal(nbd_get_number(fd, 8), 0x3e889045565a9);
    assert_int_equal(nbd_get_number(fd, 4), option);
    assert_int_equal(nbd_get_number(fd, 4), type);
    return nbd_get_number(fd, 4);
}

void nbd_expect_refusal(int fd, uint32_t option, uint32_t type, const char *words)
{
    char text[NBD_NAME_MAX + 1] = "";
    size_t length = nbd_expect_option_reply(fd, option, type);

    assert_in_range(length, 1, NBD_NAME_MAX);
    nbd_get(fd, text, length);
    assert_true(g_utf8_validate(text, (gssize)length, NULL));
    if (!strstr(text, words))
        fail_msg("'%s' lacks '%s'", text, words);
}

void nbd_expect_description(int fd, uint32_t option, uint64_t size)
{
    assert_int_equal(nbd_expect_option_reply(fd, option, NBD_REP_INFO), 12);
    assert_int_equal(nbd_get_number(fd, 2), NBD_INFO_EXPORT);
    assert_int_equal(nbd_get_number(fd, 8), size);
    assert_int_equal(nbd_get_number(fd, 2), 0x16d);
    assert_int_equal(nbd_expect_option_reply(fd, option, NBD_REP_INFO), 14);
    assert_int_equal(nbd_get_number(fd, 2), NBD_INFO_BLOCK_SIZE);
    assert_int_equal(nbd_get_number(fd, 4), 1);
    assert_int_equal(nbd_get_number(fd, 4), 4096);
    assert_int_equal(nbd_get_number(fd, 4), 32 << 20);
    assert_int_equal(nbd_expect_option_reply(fd, option, NBD_REP_ACK), 0);
}

void nbd_append_request(GByteArray *bytes, struct nbd_request request)
{
    nbd_append(bytes, 0x25609513, 4);
    nbd_append(bytes, request.flags, 2);
    nbd_append(bytes, request.type, 2);
    nbd_append(bytes, request.cookie, 8);
    nbd_append(bytes, request.offset, 8);
    nbd_append(bytes, request.length, 4);
}

void nbd_put_request(int fd, struct nbd_request request)
{
    GByteArray *bytes = g_byte_array_new();

    nbd_append_request(bytes, request);
    put_and_free(fd, bytes);
}

void nbd_expect_reply(int fd, uint64_t cookie, enum nbd_error error)
{
    assert_int_equal(nbd_get_number(fd, 4), 0x67446698);
    assert_int_equal(nbd_get_number(fd, 4), error);
    assert_int_equal(nbd_get_number(fd, 8), cookie);
}
