/* The NBD server's transmission phase, with clients that behave and clients that do not. */
#include "tests/unit/volume/nbd_rig.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

#define SIZE (UINT64_C(8) << 30)

enum {
    MIB = 1024 * 1024,
    MEMORY = 4 * MIB,
    PATTERN_SIZE = NBD_PAYLOAD_MAX + 4096,
    FUA = NBD_CMD_FLAG_FUA,
};

static uint8_t pattern[PATTERN_SIZE];

static int start(void **state)
{
    *state = nbd_rig_start(SIZE, MEMORY);
    return 0;
}

static int start_without_memory(void **state)
{
    *state = nbd_rig_start(SIZE, 0);
    return 0;
}

static int stop(void **state)
{
    nbd_rig_free(*state);
    return 0;
}

/* A request's cookie is its offset. */
static void ask(int fd, uint16_t type, uint16_t flags, uint64_t offset, uint32_t length)
{
    nbd_put_request(fd, (struct nbd_request){flags, type, offset, offset, length});
    if (type == NBD_CMD_WRITE)
        nbd_put(fd, pattern, length);
}

static void expect_bytes(int fd, const uint8_t *expected, size_t length)
{
    static uint8_t bytes[64 * 1024];

    for (size_t at = 0; at < length; at += sizeof bytes) {
        size_t count = MIN(sizeof bytes, length - at);

        nbd_get(fd, bytes, count);
        assert_int_equal(memcmp(bytes, expected + at, count), 0);
    }
}

static void check_round_trip(int fd, uint64_t offset, uint32_t length)
{
    ask(fd, NBD_CMD_WRITE, 0, offset, length);
    nbd_expect_reply(fd, offset, NBD_OK);
    ask(fd, NBD_CMD_READ, 0, offset, length);
    nbd_expect_reply(fd, offset, NBD_OK);
    expect_bytes(fd, pattern, length);
}

static void any_range_lands_where_it_should(void **state)
{
    static const uint32_t ranges[][2] = {
        {0, 1},       {CHUNK_PAYLOAD - 1, 2}, {CHUNK_PAYLOAD, CHUNK_PAYLOAD},
        {777, 70001}, {3, CHUNK_SMALL},       {12345, MIB + 1},
    };
    struct nbd_rig *rig = *state;
    int fd = nbd_join(rig);

    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++) {
        check_round_trip(fd, ranges[i][0], ranges[i][1]);
        assert_int_equal(memcmp(rig->content + ranges[i][0], pattern, ranges[i][1]), 0);
    }
    close(fd);
}

static void the_largest_payload_passes_through_little_memory(void **state)
{
    struct nbd_rig *rig = *state;
    int fd = nbd_join(rig);

    check_round_trip(fd, 5, NBD_PAYLOAD_MAX);
    assert_in_range(chunk_pool_bytes(rig->pool), 1, MEMORY);
    close(fd);
}

static void a_deep_queue_is_answered_however_it_is_cut_up(void **state)
{
    enum {
        COUNT = 600,
        STRIDE = 1000
    };
    struct nbd_rig *rig = *state;
    GByteArray *bytes = g_byte_array_new();
    bool is_answered[COUNT] = {false};
    int fd = nbd_join(rig);

    for (uint64_t i = 0; i < COUNT; i++) {
        nbd_append_request(bytes, (struct nbd_request){0, NBD_CMD_WRITE, i, i * STRIDE, STRIDE});
        g_byte_array_append(bytes, pattern + i * STRIDE, STRIDE);
    }
    for (size_t at = 0, length = 1; at < bytes->len; at += length, length += length / 16 + 1)
        nbd_put(fd, bytes->data + at, MIN(length, bytes->len - at));
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(nbd_get_number(fd, 8), (uint64_t)NBD_REPLY_MAGIC << 32);
        uint64_t cookie = nbd_get_number(fd, 8);
        assert_true(cookie < COUNT && !is_answered[cookie]);
        is_answered[cookie] = true;
    }
    assert_int_equal(memcmp(rig->content, pattern, COUNT * STRIDE), 0);
    g_byte_array_unref(bytes);
    close(fd);
}

static void no_reply_comes_between_the_parts_of_a_large_read(void **state)
{
    static const uint32_t lengths[] = {100, 3 * MIB, 4096, 5 * MIB + 1, 1, MIB, 9};
    struct nbd_rig *rig = *state;
    int fd = nbd_join(rig);

    memcpy(rig->content, pattern, 6 * MIB);
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++)
        ask(fd, NBD_CMD_READ, 0, i, lengths[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        assert_int_equal(nbd_get_number(fd, 8), (uint64_t)NBD_REPLY_MAGIC << 32);
        uint64_t offset = nbd_get_number(fd, 8);
        assert_in_range(offset, 0, G_N_ELEMENTS(lengths) - 1);
        expect_bytes(fd, pattern + offset, lengths[offset]);
    }
    close(fd);
}

static void bad_requests_get_their_errors_and_touch_nothing(void **state)
{
    static const struct {
        uint16_t type;
        uint16_t flags;
        uint64_t offset;
        uint32_t length;
        enum nbd_error error;
    } cases[] = {
        {NBD_CMD_READ, 0, SIZE - 1, 2, NBD_EINVAL},
        {NBD_CMD_READ, 0, UINT64_MAX, 2, NBD_EINVAL},
        {NBD_CMD_READ, 0, 0, NBD_PAYLOAD_MAX + 1, NBD_EINVAL},
        {NBD_CMD_READ, 0, 0, 0, NBD_EINVAL},
        {NBD_CMD_READ, 1 << 2, 0, 1, NBD_EINVAL},
        {NBD_CMD_WRITE, 0, SIZE - MIB, MIB + 1, NBD_ENOSPC},
        {NBD_CMD_WRITE, FUA, UINT64_MAX - 1, 4, NBD_ENOSPC},
        {NBD_CMD_WRITE, 0, 0, NBD_PAYLOAD_MAX + 1, NBD_EINVAL},
        {NBD_CMD_WRITE, 0, 0, 0, NBD_EINVAL},
        {NBD_CMD_WRITE, NBD_CMD_FLAG_NO_HOLE, 0, 100, NBD_EINVAL},
        {NBD_CMD_TRIM, 0, SIZE, 1, NBD_EINVAL},
        {NBD_CMD_TRIM, NBD_CMD_FLAG_NO_HOLE, 0, 1, NBD_EINVAL},
        {NBD_CMD_WRITE_ZEROES, 0, SIZE, 1, NBD_ENOSPC},
        {NBD_CMD_WRITE_ZEROES, 1 << 4, 0, 1, NBD_EINVAL},
        {NBD_CMD_FLUSH, 0, 0, 1, NBD_EINVAL},
        {5, 0, 0, 512, NBD_EINVAL},
        {UINT16_MAX, FUA, 0, 0, NBD_EINVAL},
    };
    struct nbd_rig *rig = *state;
    int fd = nbd_join(rig);

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        ask(fd, cases[i].type, cases[i].flags, cases[i].offset, cases[i].length);
        nbd_expect_reply(fd, cases[i].offset, cases[i].error);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(rig->submitted); i++)
        assert_int_equal(rig->submitted[i], 0);
    check_round_trip(fd, 0, 4096);
    close(fd);
}

static void a_client_keeps_the_size_that_it_was_told(void **state)
{
    int before = nbd_join(*state);

    nbd_rig_serve(*state, 2 * SIZE);
    int after = nbd_join(*state);
    ask(before, NBD_CMD_WRITE, 0, SIZE, 1);
    nbd_expect_reply(before, SIZE, NBD_ENOSPC);
    ask(after, NBD_CMD_WRITE, 0, 2 * SIZE - 1, 1);
    nbd_expect_reply(after, 2 * SIZE - 1, NBD_OK);
    close(before);
    close(after);
}

static void fua_is_one_flush_after_every_piece(void **state)
{
    static const uint16_t types[] = {NBD_CMD_WRITE, NBD_CMD_TRIM, NBD_CMD_WRITE_ZEROES};
    struct nbd_rig *rig = *state;
    int fd = nbd_join(rig);

    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        rig->is_holding = true;
        ask(fd, types[i], FUA, VOLUME_ZERO_MAX - 1, 2);
        nbd_rig_await(&rig->waiting_count, 2);
        nbd_rig_release(rig);
        nbd_expect_reply(fd, VOLUME_ZERO_MAX - 1, NBD_OK);
        assert_int_equal(rig->submitted[VOLUME_FLUSH], i + 1);
    }
    assert_int_equal(rig->flushes_too_soon, 0);

    rig->faulty_offset = MIB;
    rig->error = -EIO;
    ask(fd, NBD_CMD_WRITE, FUA, 0, 1);
    nbd_expect_reply(fd, 0, NBD_EIO);
    ask(fd, NBD_CMD_FLUSH, 0, 0, 0);
    nbd_expect_reply(fd, 0, NBD_EIO);
    ask(fd, NBD_CMD_READ, FUA, 0, 1);
    nbd_expect_reply(fd, 0, NBD_OK);
    close(fd);
}

static void huge_zeroings_go_a_few_pieces_at_a_time(void **state)
{
    struct nbd_rig *rig = *state;
    int fd = nbd_join(rig);

    ask(fd, NBD_CMD_TRIM, 0, RIG_CONTENT + 1, UINT32_MAX);
    nbd_expect_reply(fd, RIG_CONTENT + 1, NBD_OK);
    ask(fd, NBD_CMD_WRITE_ZEROES, NBD_CMD_FLAG_NO_HOLE, SIZE - INT32_MAX, INT32_MAX);
    nbd_expect_reply(fd, SIZE - INT32_MAX, NBD_OK);
    assert_int_equal(rig->zeroed[false], UINT32_MAX);
    assert_int_equal(rig->zeroed[true], INT32_MAX);
    assert_in_range(rig->most_waiting, 1, 5);
    close(fd);
}

static void a_failed_piece_fails_its_request_and_no_other(void **state)
{
    static const int errors[][2] = {
        {-EIO, NBD_EIO}, {-ENOSPC, NBD_ENOSPC}, {-ESHUTDOWN, NBD_ESHUTDOWN}, {-EBADF, NBD_EIO}};
    struct nbd_rig *rig = *state;
    int fd = nbd_join(rig);

    rig->faulty_offset = MIB - 1;
    for (size_t i = 0; i < G_N_ELEMENTS(errors); i++) {
        rig->error = errors[i][0];
        ask(fd, NBD_CMD_WRITE, 0, 1, 3 * MIB);
        nbd_expect_reply(fd, 1, errors[i][1]);
        ask(fd, NBD_CMD_READ, 0, 2, MIB);
        nbd_expect_reply(fd, 2, errors[i][1]);
        ask(fd, NBD_CMD_READ, 0, 3, NBD_PAYLOAD_MAX);
        nbd_expect_reply(fd, 3, errors[i][1]);
        check_round_trip(fd, 0, 4096);
    }
    close(fd);
}

static void a_read_that_fails_after_its_reply_began_is_cut_short(void **state)
{
    struct nbd_rig *rig = *state;
    int fd = nbd_join(rig);

    rig->faulty_offset = 2 * MEMORY - 1;
    rig->error = -EIO;
    ask(fd, NBD_CMD_READ, 0, 0, 2 * MEMORY);
    nbd_expect_reply(fd, 0, NBD_OK);
    assert_in_range(nbd_get_end(fd), 0, 2 * MEMORY - CHUNK_PAYLOAD);
}

static void requests_before_the_end_are_answered(void **state)
{
    struct nbd_rig *rig = *state;

    for (int ending = 0; ending < 4; ending++) {
        int fd = nbd_join(rig);

        rig->is_holding = true;
        ask(fd, NBD_CMD_WRITE, FUA, 9, 100);
        nbd_rig_await(&rig->waiting_count, 1);
        if (ending == 0)
            ask(fd, NBD_CMD_DISC, 0, 0, 0);
        else if (ending == 1)
            nbd_put(fd, pattern, NBD_REQUEST_HEADER);
        else if (ending == 2)
            shutdown(fd, SHUT_WR);
        else
            nbd_rig_withdraw(rig, "it was demoted");
        nbd_rig_await(&rig->clients, 0);
        nbd_rig_release(rig);
        nbd_expect_reply(fd, 9, NBD_OK);
        assert_int_equal(nbd_get_end(fd), 0);
    }
}

static void a_client_that_has_finished_asking_gets_all_of_a_large_read(void **state)
{
    int fd = nbd_join(*state);

    ask(fd, NBD_CMD_READ, 0, 0, 2 * MEMORY);
    shutdown(fd, SHUT_WR);
    assert_int_equal(nbd_get_end(fd), NBD_REPLY_HEADER + 2 * MEMORY);
}

static void a_client_may_vanish_with_requests_under_way(void **state)
{
    struct nbd_rig *rig = *state;
    int fd = nbd_join(rig);

    rig->is_holding = true;
    ask(fd, NBD_CMD_READ, 0, 0, 4096);
    nbd_put_request(fd, (struct nbd_request){.type = NBD_CMD_WRITE, .length = MIB});
    nbd_put(fd, pattern, CHUNK_PAYLOAD + 10);
    close(fd);
    nbd_rig_await(&rig->waiting_count, 2);
    nbd_rig_await(&rig->clients, 0);
    nbd_rig_release(rig);
    assert_int_equal(rig->submitted[VOLUME_WRITE], 1);
}

static void the_backlog_of_a_dead_client_is_dropped(void **state)
{
    struct nbd_rig *rig = *state;
    int fd = nbd_join(rig);

    rig->is_holding = true;
    ask(fd, NBD_CMD_WRITE, 0, 0, CHUNK_PAYLOAD + 2 * CHUNK_SMALL);
    nbd_rig_await(&rig->waiting_count, 1);
    close(fd);
    nbd_rig_release(rig);
    nbd_rig_await(&rig->clients, 0);
    assert_int_equal(rig->submitted[VOLUME_WRITE], 1);
}

/* Asks, and reads no reply, until the server takes no more. */
static int join_and_never_read(struct nbd_rig *rig, uint32_t length)
{
    GByteArray *bytes = g_byte_array_new();
    int fd = nbd_join(rig);

    for (int i = 0; i < 1000; i++)
        nbd_append_request(bytes, (struct nbd_request){.type = NBD_CMD_READ, .length = length});
    while (send(fd, bytes->data, bytes->len, MSG_DONTWAIT) == bytes->len)
        continue;
    g_byte_array_unref(bytes);
    return fd;
}

static void stalled_clients_hold_up_nothing_and_fill_no_memory(void **state)
{
    static const uint32_t lengths[] = {NBD_PAYLOAD_MAX, MIB, MIB, 100000, 4096, 0};
    struct nbd_rig *rig = nbd_rig_start(SIZE, MEMORY);
    int stalled[G_N_ELEMENTS(lengths) + 2] = {nbd_join(rig), nbd_join(rig)};

    (void)state;
    nbd_put(stalled[0], "\x25\x60", 2);
    nbd_put_request(stalled[1], (struct nbd_request){.type = NBD_CMD_WRITE, .length = MIB});
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++)
        stalled[i + 2] = join_and_never_read(rig, lengths[i]);

    int fd = nbd_join(rig);
    check_round_trip(fd, 0, MEMORY);
    close(fd);
    assert_in_range(chunk_pool_bytes(rig->pool), 1,
                    MEMORY + G_N_ELEMENTS(stalled) * CHUNK_CAPACITY);
    nbd_rig_free(rig);
    for (size_t i = 0; i < G_N_ELEMENTS(stalled); i++)
        nbd_get_end(stalled[i]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
#define TEST_WITHOUT_MEMORY(name)                                       \
    {                                                                   \
#name "_without_memory", name, start_without_memory, stop, NULL \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(any_range_lands_where_it_should),
        TEST_WITHOUT_MEMORY(any_range_lands_where_it_should),
        TEST(the_largest_payload_passes_through_little_memory),
        TEST(a_deep_queue_is_answered_however_it_is_cut_up),
        TEST_WITHOUT_MEMORY(a_deep_queue_is_answered_however_it_is_cut_up),
        TEST(no_reply_comes_between_the_parts_of_a_large_read),
        TEST_WITHOUT_MEMORY(no_reply_comes_between_the_parts_of_a_large_read),
        TEST(bad_requests_get_their_errors_and_touch_nothing),
        TEST(a_client_keeps_the_size_that_it_was_told),
        TEST(fua_is_one_flush_after_every_piece),
        TEST(huge_zeroings_go_a_few_pieces_at_a_time),
        TEST(a_failed_piece_fails_its_request_and_no_other),
        TEST(a_read_that_fails_after_its_reply_began_is_cut_short),
        TEST(requests_before_the_end_are_answered),
        TEST(a_client_that_has_finished_asking_gets_all_of_a_large_read),
        TEST(a_client_may_vanish_with_requests_under_way),
        TEST_WITHOUT_MEMORY(the_backlog_of_a_dead_client_is_dropped),
        cmocka_unit_test(stalled_clients_hold_up_nothing_and_fill_no_memory),
    };

    for (uint64_t at = 0; at < sizeof pattern; at += sizeof at)
        memcpy(pattern + at, &(uint64_t){(at + 1) * UINT64_C(0x9e3779b97f4a7c15)}, sizeof at);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
