#include "controlplane/verify/sheet.h"

#include "controlplane/store/key.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static uint8_t buffer[CHUNK_PAYLOAD];
static bool is_flat;

static const struct item WIDEST_ITEM = {
    ITEM_FILE,
    {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX},
    UINT64_MAX,
    UINT64_MAX};

/* From a copy of the exact size, so that a sanitizer sees any read past the end. */
static struct sheet *decode_copy(size_t length)
{
    g_autofree uint8_t *copy = g_memdup2(buffer, MAX(length, 1));
    struct decoder in = decoder_over(copy, length);

    return sheet_decode(&in, is_flat);
}

static size_t encode_and_free(struct sheet *sheet)
{
    size_t length = sheet_encode(sheet, buffer);

    sheet_free(sheet);
    return length;
}

static size_t encode_keys(const char *key)
{
    struct sheet *sheet = sheet_new(SHEET_MOVE, UINT64_MAX, 0);

    sheet_add(sheet, key, WIDEST_ITEM, -EACCES);
    sheet_add(sheet, "", item_outline(&WIDEST_ITEM), 0);
    return encode_and_free(sheet);
}

static size_t encode_portraits(size_t count)
{
    struct sheet *sheet = sheet_new(SHEET_PORTRAITS, 7, SHEET_CLOSELY);

    while (sheet->count < count) {
        sheet->portraits[sheet->count++] = (struct portrait){
            .item = WIDEST_ITEM,
            .whole = true,
            .attributes = {ITEM_FILE, 07777, UINT32_MAX, 5, {-5, 999999999}, INT64_MAX, true},
            .xattrs = {UINT64_MAX, 0, 3},
            .content.bytes = {1, [31] = 2},
            .version = {UINT64_MAX, {1, 2}},
            .dropped = 1U << DROPPED_SOCKET,
            .outbound = true,
        };
    }
    return encode_and_free(sheet);
}

static void keys_come_back_as_they_went(void **state)
{
    struct sheet *sheet = decode_copy(encode_keys("a/\xff\n"));

    (void)state;
    assert_non_null(sheet);
    assert_true(sheet->kind == SHEET_MOVE && sheet->number == UINT64_MAX && sheet->count == 2);
    assert_string_equal(sheet->keys[0].key, "a/\xff\n");
    assert_int_equal(sheet->keys[0].error, -EACCES);
    assert_true(item_matches(&sheet->keys[0].item, &WIDEST_ITEM));
    assert_true(portrait_same_shape(&sheet->keys[1].item, &WIDEST_ITEM));
    sheet_free(sheet);
}

static void a_full_sheet_of_portraits_comes_back_as_it_went(void **state)
{
    struct sheet *sheet = decode_copy(encode_portraits(SHEET_ROWS));

    (void)state;
    assert_non_null(sheet);

    const struct portrait *last = &sheet->portraits[SHEET_ROWS - 1];

    assert_true(last->whole && last->outbound && last->dropped == 1U << DROPPED_SOCKET);
    assert_true(last->attributes.group == 5 && last->xattrs[2] == 3);
    assert_true(last->content.bytes[31] == 2 && last->version.origin.random == 2);
    sheet_free(sheet);
}

static void keys_that_leave_the_root_are_refused(void **state)
{
    static const char *const hostile[] = {"..", "../a", "/a", "a//b", "a/", ".spate/identity"};
    g_autofree char *too_long = g_strnfill(KEY_MAX + 1, 'a');

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(hostile); i++)
        assert_null(decode_copy(encode_keys(hostile[i])));
    assert_null(decode_copy(encode_keys(too_long)));
}

static void a_bucket_may_have_any_key_and_its_own_errors(void **state)
{
    struct sheet *sheet = sheet_new(SHEET_PAGE, 0, 0);

    (void)state;
    sheet_add(sheet, "/a//../", WIDEST_ITEM, -STORE_EARCHIVED);
    is_flat = true;
    sheet = decode_copy(encode_and_free(sheet));
    is_flat = false;
    assert_non_null(sheet);
    assert_string_equal(sheet->keys[0].key, "/a//../");
    assert_int_equal(sheet->keys[0].error, -STORE_EARCHIVED);
    sheet_free(sheet);
}

static size_t encode_rows(size_t count, const char *key)
{
    struct store_lookup rows[SHEET_ROWS + 1];

    for (size_t i = 0; i < count; i++)
        rows[i] = (struct store_lookup){.key = key};
    return sheet_encode(&(struct sheet){SHEET_LOOK, .count = count, .keys = rows}, buffer);
}

static void more_than_a_sheet_holds_is_refused(void **state)
{
    g_autofree char *longest = g_strnfill(KEY_MAX, 'a');
    size_t fitting = SHEET_KEY_BYTES / KEY_MAX + 1;
    struct sheet *sheet = decode_copy(encode_rows(fitting, longest));

    (void)state;
    assert_non_null(sheet);
    sheet_free(sheet);
    assert_null(decode_copy(encode_rows(fitting + 1, longest)));
    assert_null(decode_copy(encode_rows(SHEET_ROWS + 1, "a")));
}

static void assert_sound(const struct sheet *sheet)
{
    assert_in_range(sheet->kind, 0, SHEET_KINDS - 1);
    for (size_t i = 0; i < sheet->count; i++) {
        if (sheet->kind == SHEET_PORTRAITS)
            assert_true(sheet->portraits[i].item.type < ITEM_TYPES &&
                        sheet->portraits[i].error <= 0);
        else
            assert_true((sheet->kind == SHEET_BOUNDS || key_is_valid(sheet->keys[i].key)) &&
                        sheet->keys[i].error <= 0);
    }
}

static void mutate(size_t length)
{
    assert_null(decode_copy(length + 1));
    for (size_t at = 0; at < length; at++) {
        assert_null(decode_copy(at));
        for (unsigned change = 1; change <= UINT8_MAX; change++) {
            buffer[at] ^= change;

            struct sheet *sheet = decode_copy(length);

            if (sheet)
                assert_sound(sheet);
            sheet_free(sheet);
            buffer[at] ^= change;
        }
    }
}

static void a_wrong_length_is_refused_and_no_mutation_is_unsound(void **state)
{
    (void)state;
    mutate(encode_keys("a/b.c"));
    mutate(encode_portraits(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_come_back_as_they_went),
        cmocka_unit_test(a_full_sheet_of_portraits_comes_back_as_it_went),
        cmocka_unit_test(keys_that_leave_the_root_are_refused),
        cmocka_unit_test(a_bucket_may_have_any_key_and_its_own_errors),
        cmocka_unit_test(more_than_a_sheet_holds_is_refused),
        cmocka_unit_test(a_wrong_length_is_refused_and_no_mutation_is_unsound),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
