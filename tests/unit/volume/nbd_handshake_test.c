/* The NBD socket, and negotiation on it. */
#include "tests/unit/volume/nbd_rig.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    SIZE = 1024 * 1024,
    FIXED = NBD_FLAG_FIXED_NEWSTYLE,
};

static int start(void **state)
{
    *state = nbd_rig_start(SIZE, SIZE);
    return 0;
}

static int stop(void **state)
{
    nbd_rig_free(*state);
    return 0;
}

static void check_transmits(int fd)
{
    nbd_put_request(fd, (struct nbd_request){.type = NBD_CMD_FLUSH, .cookie = 7});
    nbd_expect_reply(fd, 7, NBD_OK);
    close(fd);
}

static void check_can_go(int fd)
{
    nbd_put_choice(fd, NBD_OPT_GO, RIG_VOLUME);
    nbd_expect_description(fd, NBD_OPT_GO, SIZE);
    check_transmits(fd);
}

static void a_volume_is_listed_described_and_chosen(void **state)
{
    int fd = nbd_greet(*state, FIXED);
    char entry[8];

    nbd_put_option(fd, NBD_OPT_LIST, NULL, 0);
    assert_int_equal(nbd_expect_option_reply(fd, NBD_OPT_LIST, NBD_REP_SERVER), sizeof entry);
    nbd_get(fd, entry, sizeof entry);
    assert_memory_equal(entry, "\0\0\0\4" RIG_VOLUME, sizeof entry);
    assert_int_equal(nbd_expect_option_reply(fd, NBD_OPT_LIST, NBD_REP_ACK), 0);
    nbd_put_choice(fd, NBD_OPT_INFO, RIG_VOLUME);
    nbd_expect_description(fd, NBD_OPT_INFO, SIZE);
    check_can_go(fd);
}

static void export_name_is_padded_unless_the_client_declines(void **state)
{
    static const uint8_t zeros[124];
    uint8_t padding[sizeof zeros];

    for (uint32_t flags = 0; flags < 4; flags++) {
        int fd = nbd_greet(*state, flags);
        size_t length = flags & NBD_FLAG_NO_ZEROES ? 0 : sizeof padding;

        nbd_put_option(fd, NBD_OPT_EXPORT_NAME, RIG_VOLUME, strlen(RIG_VOLUME));
        assert_int_equal(nbd_get_number(fd, 8), SIZE);
        assert_int_equal(nbd_get_number(fd, 2), 0x16d);
        nbd_get(fd, padding, length);
        assert_memory_equal(padding, zeros, length);
        check_transmits(fd);
    }
}

static void a_request_sent_with_the_choice_is_not_lost(void **state)
{
    static const uint8_t choice[] = "IHAVEOPT\0\0\0\1\0\0\0\4" RIG_VOLUME;
    GByteArray *bytes = g_byte_array_append(g_byte_array_new(), choice, sizeof choice - 1);
    int fd = nbd_greet(*state, FIXED | NBD_FLAG_NO_ZEROES);

    nbd_append_request(bytes, (struct nbd_request){.type = NBD_CMD_FLUSH, .cookie = 3});
    nbd_put(fd, bytes->data, bytes->len);
    nbd_get(fd, bytes->data, 8 + 2);
    nbd_expect_reply(fd, 3, NBD_OK);
    g_byte_array_unref(bytes);
    close(fd);
}

static void bad_options_are_refused_and_negotiation_goes_on(void **state)
{
    static const char large[100000];
    static const struct {
        uint32_t option;
        uint32_t refusal;
        const char *data;
        size_t length;
    } cases[] = {
        {8, NBD_REP_ERR_UNSUP, NULL, 0},
        {UINT32_MAX, NBD_REP_ERR_UNSUP, large, sizeof large},
        {NBD_OPT_STARTTLS, NBD_REP_ERR_POLICY, NULL, 0},
        {NBD_OPT_STARTTLS, NBD_REP_ERR_INVALID, "x", 1},
        {NBD_OPT_LIST, NBD_REP_ERR_INVALID, "x", 1},
        {NBD_OPT_GO, NBD_REP_ERR_TOO_BIG, large, sizeof large},
        {NBD_OPT_GO, NBD_REP_ERR_INVALID, NULL, 0},
        {NBD_OPT_GO, NBD_REP_ERR_INVALID, "\xff\xff\xff\xff\0\0", 6},
        {NBD_OPT_GO, NBD_REP_ERR_INVALID, "\0\0\0\4" RIG_VOLUME, 8},
        {NBD_OPT_GO, NBD_REP_ERR_INVALID, "\0\0\0\4" RIG_VOLUME "\0\1", 10},
        {NBD_OPT_INFO, NBD_REP_ERR_INVALID, "\0\0\0\4" RIG_VOLUME "\0\0\0", 11},
        {NBD_OPT_GO, NBD_REP_ERR_INVALID, "\0\0\0\5" RIG_VOLUME "\0\0\0", 11},
    };
    int fd = nbd_greet(*state, FIXED);

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        nbd_put_option(fd, cases[i].option, cases[i].data, cases[i].length);
        nbd_expect_refusal(fd, cases[i].option, cases[i].refusal, "");
    }
    check_can_go(fd);
}

static void unknown_names_are_refused_in_plain_text(void **state)
{
    char *long_name = g_strnfill(NBD_NAME_MAX + 1, '\xff');
    int fd = nbd_greet(*state, FIXED);

    nbd_put_choice(fd, NBD_OPT_GO, "");
    nbd_expect_refusal(fd, NBD_OPT_GO, NBD_REP_ERR_UNKNOWN, "no default export");
    nbd_put_choice(fd, NBD_OPT_GO, "a\n\033%s");
    nbd_expect_refusal(fd, NBD_OPT_GO, NBD_REP_ERR_UNKNOWN, "'a\\n\\x1b%s'");
    nbd_put_choice(fd, NBD_OPT_INFO, long_name + 1);
    nbd_expect_refusal(fd, NBD_OPT_INFO, NBD_REP_ERR_UNKNOWN, "\\xff");
    nbd_put_choice(fd, NBD_OPT_GO, long_name);
    nbd_expect_refusal(fd, NBD_OPT_GO, NBD_REP_ERR_TOO_BIG, "4096");
    check_can_go(fd);
    g_free(long_name);
}

static void what_has_no_error_reply_ends_the_connection(void **state)
{
    static const char large[3 * NBD_OPTION_MAX];

    assert_int_equal(nbd_get_end(nbd_greet(*state, FIXED | 4)), 0);

    int fd = nbd_greet(*state, FIXED);
    nbd_put(fd, "IHAVENOT\0\0\0\3\0\0\0\0", NBD_OPTION_HEADER);
    assert_int_equal(nbd_get_end(fd), 0);

    fd = nbd_greet(*state, FIXED);
    nbd_put_option(fd, NBD_OPT_EXPORT_NAME, "other", 5);
    assert_int_equal(nbd_get_end(fd), 0);

    fd = nbd_greet(*state, FIXED);
    nbd_put_option(fd, NBD_OPT_EXPORT_NAME, large, sizeof large);
    assert_int_equal(nbd_get_end(fd), 0);
}

static void an_abort_is_acknowledged(void **state)
{
    int fd = nbd_greet(*state, FIXED);

    nbd_put_option(fd, NBD_OPT_ABORT, "ignored", 7);
    assert_int_equal(nbd_expect_option_reply(fd, NBD_OPT_ABORT, NBD_REP_ACK), 0);
    assert_int_equal(nbd_get_end(fd), 0);
}

static void a_withdrawn_volume_is_not_listed_and_says_why(void **state)
{
    int fd = nbd_greet(*state, FIXED);

    nbd_rig_withdraw(*state, "it is a replica");
    nbd_put_option(fd, NBD_OPT_LIST, NULL, 0);
    nbd_expect_option_reply(fd, NBD_OPT_LIST, NBD_REP_ACK);
    nbd_put_choice(fd, NBD_OPT_GO, RIG_VOLUME);
    nbd_expect_refusal(fd, NBD_OPT_GO, NBD_REP_ERR_POLICY, "not served: it is a replica");
    nbd_rig_serve(*state, SIZE);
    check_can_go(fd);
}

static void a_connection_too_many_is_refused_until_one_leaves(void **state)
{
    struct nbd_rig *rig = *state;
    int others[NBD_CLIENTS_MAX];

    for (size_t i = 0; i < NBD_CLIENTS_MAX; i++)
        others[i] = nbd_join(rig);
    nbd_rig_await(&rig->clients, NBD_CLIENTS_MAX);

    int fd = nbd_greet(rig, FIXED);
    nbd_put_choice(fd, NBD_OPT_GO, RIG_VOLUME);
    nbd_expect_refusal(fd, NBD_OPT_GO, NBD_REP_ERR_POLICY, "64 connections");
    close(others[0]);
    nbd_rig_await(&rig->clients, NBD_CLIENTS_MAX - 1);
    check_can_go(fd);
    for (size_t i = 1; i < NBD_CLIENTS_MAX; i++)
        close(others[i]);
}

static void stalled_handshakes_hold_up_neither_a_new_one_nor_the_stop(void **state)
{
    struct nbd_rig *rig = nbd_rig_start(SIZE, SIZE);
    int stalled[NBD_HANDSHAKES_MAX];

    (void)state;
    for (size_t i = 0; i < NBD_HANDSHAKES_MAX; i++) {
        stalled[i] = nbd_greet(rig, FIXED);
        nbd_put(stalled[i], "IHAVE", 5);
    }
    check_transmits(nbd_join(rig));
    nbd_get_end(stalled[0]);
    nbd_rig_free(rig);
    for (size_t i = 1; i < NBD_HANDSHAKES_MAX; i++)
        nbd_get_end(stalled[i]);
}

static void check_cannot_start(const struct nbd_rig *rig, const char *path, const char *words)
{
    GError *error = NULL;

    assert_null(nbd_server_start(rig->base, path, &error));
    assert_non_null(strstr(error->message, path));
    assert_non_null(strstr(error->message, words));
    g_error_free(error);
}

static void only_a_stale_socket_is_replaced(void **state)
{
    const struct nbd_rig *rig = *state;
    struct sockaddr_un other = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    check_cannot_start(rig, rig->path, "another program listens");
    check_transmits(nbd_join(rig));

    g_snprintf(other.sun_path, sizeof other.sun_path, "%s/other", rig->directory);
    assert_true(g_file_set_contents(other.sun_path, "", 0, NULL));
    check_cannot_start(rig, other.sun_path, "not a socket");
    assert_int_equal(unlink(other.sun_path), 0);
    assert_int_equal(symlink("nowhere", other.sun_path), 0);
    check_cannot_start(rig, other.sun_path, "not a socket");
    assert_int_equal(unlink(other.sun_path), 0);

    assert_int_equal(bind(fd, (struct sockaddr *)&other, sizeof other), 0);
    close(fd);
    struct nbd_server *server = nbd_server_start(rig->base, other.sun_path, NULL);
    assert_non_null(server);
    nbd_server_free(server);
}

static void the_socket_has_its_mode_whatever_the_umask_and_the_directory(void **state)
{
    const struct nbd_rig *rig = *state;
    char *directory = g_strdup_printf("%s/%0200d", rig->directory, 0);
    char *path = g_build_filename(directory, "nbd.sock", NULL);
    struct stat found;

    check_cannot_start(rig, directory, "too long");
    check_cannot_start(rig, path, "No such file");
    assert_int_equal(mkdir(directory, 0700), 0);
    for (mode_t mask = 0; mask <= 077; mask += 077) {
        mode_t before = umask(mask);
        struct nbd_server *server = nbd_server_start(rig->base, path, NULL);

        umask(before);
        assert_int_equal(stat(path, &found), 0);
        assert_int_equal(found.st_mode, S_IFSOCK | 0660);
        nbd_server_free(server);
    }
    assert_int_equal(rmdir(directory), 0);
    g_free(path);
    g_free(directory);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_volume_is_listed_described_and_chosen),
        TEST(export_name_is_padded_unless_the_client_declines),
        TEST(a_request_sent_with_the_choice_is_not_lost),
        TEST(bad_options_are_refused_and_negotiation_goes_on),
        TEST(unknown_names_are_refused_in_plain_text),
        TEST(what_has_no_error_reply_ends_the_connection),
        TEST(an_abort_is_acknowledged),
        TEST(a_withdrawn_volume_is_not_listed_and_says_why),
        TEST(a_connection_too_many_is_refused_until_one_leaves),
        cmocka_unit_test(stalled_handshakes_hold_up_neither_a_new_one_nor_the_stop),
        TEST(only_a_stale_socket_is_replaced),
        TEST(the_socket_has_its_mode_whatever_the_umask_and_the_directory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
