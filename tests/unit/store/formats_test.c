/* Keys, and packed xattrs. */
#include "controlplane/store/key.h"
#include "controlplane/store/xattrs.h"
#include "tests/unit/store/yard.h"

static void keys_stay_inside_the_root(void **state)
{
    (void)state;
    const char *good[] = {"", "a", "a/b", "...", "..a", ".spatex", "a/.spate", "\xff\n\\"};
    const char *bad[] = {"/", "/a", "a/", "a//b", ".", "..", "a/../b", "a/.", ".spate", ".spate/a"};
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++)
        assert_true(key_is_valid(good[i]));
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(key_is_valid(bad[i]));
    g_autofree char *long_key = g_strnfill(KEY_MAX + 1, 'a');
    assert_false(key_is_valid(long_key));
    assert_true(key_is_valid(long_key + 1));
}

static GByteArray *pack_two(void)
{
    struct xattr xattrs[] = {{"b", {(const uint8_t *)"x\0y", 3}}, {"a", {0}}};
    GByteArray *packed = g_byte_array_new();
    assert_int_equal(xattrs_pack(xattrs, 2, packed), 0);
    return packed;
}

static void xattrs_pack_in_order_of_name(void **state)
{
    (void)state;
    g_autoptr(GByteArray) packed = pack_two();
    assert_int_equal(packed->len, 15);
    assert_memory_equal(packed->data, "a\0\0\0\0\0b\0\3\0\0\0x\0y", 15);
    struct bytes value;
    assert_true(xattrs_find((struct bytes){packed->data, packed->len}, "b", &value));
    assert_int_equal(value.length, 3);
    assert_false(xattrs_find((struct bytes){packed->data, packed->len}, "c", &value));
}

static void xattrs_beyond_the_limits_do_not_pack(void **state)
{
    (void)state;
    static const uint8_t zeros[XATTRS_VALUE_MAX];
    g_autoptr(GByteArray) packed = g_byte_array_new();
    struct xattr large[] = {{"a", {zeros, sizeof(zeros)}}, {"b", {zeros, sizeof(zeros)}}};
    struct xattr twice[] = {{"a", {0}}, {"a", {0}}};
    assert_int_equal(xattrs_pack(large, 1, packed), 0);
    assert_int_equal(xattrs_pack(large, 2, packed), -E2BIG);
    assert_int_equal(xattrs_pack(twice, 2, packed), -EINVAL);
}

static void malformed_xattrs_are_refused(void **state)
{
    (void)state;
    g_autoptr(GByteArray) packed = pack_two();
    for (size_t length = 0; length <= packed->len; length++) {
        g_autofree uint8_t *cut = g_memdup2(packed->data, length);
        assert_int_equal(xattrs_are_valid((struct bytes){cut, length}),
                         length == 0 || length == 6 || length == packed->len);
    }
    struct bytes whole = {packed->data, packed->len};
    for (const char *name = "bc"; *name; name++) {
        packed->data[0] = *name;
        assert_false(xattrs_are_valid(whole));
    }
    packed->data[0] = 'a';
    memset(packed->data + 2, 0xff, 4);
    assert_false(xattrs_are_valid(whole));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_stay_inside_the_root),
        cmocka_unit_test(xattrs_pack_in_order_of_name),
        cmocka_unit_test(xattrs_beyond_the_limits_do_not_pack),
        cmocka_unit_test(malformed_xattrs_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
