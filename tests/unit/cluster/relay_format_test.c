#include "controlplane/cluster/relay/format.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void a_bulletin_that_is_cut_gives_no_part_of_a_key(void **state)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    g_autoptr(GBytes) position = g_bytes_new_static("here", 4);

    (void)state;
    g_ptr_array_add(keys, "left out");
    g_ptr_array_add(keys, "sent");

    struct bulletin sent = {BULLETIN_DOUBTED, 1, 2, 3, 4, UINT64_MAX, position};
    g_autoptr(GBytes) message = bulletin_encode(&sent, keys, 1, 1);
    size_t whole = g_bytes_get_size(message);

    for (size_t length = 0; length <= whole; length++) {
        g_autofree uint8_t *cut = g_memdup2(g_bytes_get_data(message, NULL), length);
        g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
        struct bulletin read = {0};
        bool is_sound = length == whole || length == whole - sizeof("sent");

        assert_int_equal(bulletin_decode((struct bytes){cut, length}, &read, found),
                         is_sound ? RELAY_READ : RELAY_MALFORMED);
        assert_int_equal(found->len, length == whole);
        if (length == whole) {
            assert_string_equal(found->pdata[0], "sent");
            assert_true(g_bytes_equal(read.position, position));
            assert_true(read.flags == sent.flags && read.feed == sent.feed && read.malformed == 4);
        }
        g_bytes_unref(read.position);
    }
}

static void a_leaders_reason_is_made_printable(void **state)
{
    struct relay_word word = {7, 8, {.doubts = 9, .reason = "one\ntwo", .sees_all = true}};
    g_autoptr(GBytes) message = relay_word_encode(&word);
    struct bytes bytes = {g_bytes_get_data(message, NULL), g_bytes_get_size(message)};

    (void)state;
    assert_int_equal(relay_word_decode(bytes, &word), RELAY_READ);
    assert_string_equal(word.state.reason, "one\\ntwo");
    assert_true(word.flush == 7 && word.leader == 8 && word.state.doubts == 9 &&
                word.state.sees_all && !word.state.is_live);
    g_free(word.state.reason);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bulletin_that_is_cut_gives_no_part_of_a_key),
        cmocka_unit_test(a_leaders_reason_is_made_printable),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
