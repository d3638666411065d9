#include "controlplane/feed/s3_events.h"

#include <inttypes.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define RECORD(kind, bucket, name)                                                          \
    "{'eventName': '" kind "', 's3': {'bucket': {'name': '" bucket "'}, 'object': {'key': " \
    "'" name "', 'size': 99999999999999999999}}}"
#define PUT(name) RECORD("s3:ObjectCreated:Put", "b", name)
#define ALL(records) "{'Records': [" records "]}"

/* `expected` is the keys in brackets, and how many were ignored and malformed. */
static void assert_read(const char *quoted, bool is_form_encoded, const char *expected)
{
    g_autofree char *text = g_strdelimit(g_strdup(quoted), "'", '"');
    struct feed_counts counts = {0};
    struct s3_events events = s3_events_of("s3://b/p", is_form_encoded, &counts);
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    bool is_understood =
        s3_events_read(&events, (struct bytes){(uint8_t *)text, strlen(text)}, keys);
    g_autoptr(GString) found = g_string_new(is_understood ? "" : "refused ");

    for (guint i = 0; i < keys->len; i++)
        g_string_append_printf(found, "[%s] ", (char *)keys->pdata[i]);
    g_string_append_printf(found, "%" PRIu64 " %" PRIu64, counts.ignored, counts.malformed);
    assert_string_equal(found->str, expected);
    assert_int_equal(counts.taken, keys->len);
    s3_events_clear(&events);
}

static void decodes_names_only_where_they_are_encoded(void **state)
{
    (void)state;
    assert_read(ALL(PUT("p%2Fa+b%2B%C3%BC%25")), true, "[a b+\xc3\xbc%] 0 0");
    assert_read(ALL(PUT("p/a+b%2B\\u00fc%")), false, "[a+b%2B\xc3\xbc%] 0 0");
    assert_read(ALL(PUT("p/100%") "," PUT("p/a%00b") "," PUT("p//a/")), true, "[/a/] 0 2");
}

static void takes_every_change_and_no_read(void **state)
{
    (void)state;
    assert_read(ALL(RECORD("ObjectTagging:Put", "b", "p/a")), true, "[a] 0 0");
    assert_read(ALL(RECORD("LifecycleExpiration:Delete", "b", "p/a")), true, "[a] 0 0");
    assert_read(ALL(RECORD("s3:ObjectAccessed:Head", "b", "p/a")), true, "1 0");
    assert_read("\xef\xbb\xbf" ALL(PUT("p/a")) "\r\n\r\n", true, "[a] 0 0");
}

static void ignores_what_is_not_of_the_store(void **state)
{
    (void)state;
    assert_read(ALL(RECORD("ObjectCreated:Put", "bb", "p/a")), true, "1 0");
    assert_read(ALL(PUT("pp/a") "," PUT("p") "," PUT("p/") "," PUT("p/.spate/a")), true, "4 0");
    assert_read(ALL(PUT("p/.spate/root")), true, "[.spate/root] 0 0");
    assert_read("{'Event': 's3:TestEvent'}", true, "1 0");
    assert_read("{'Records': null}", false, "0 0");
}

static void counts_what_is_malformed(void **state)
{
    static const char *const texts[] = {"", "{", "[]", "{}", "{'Records': 1}", "\xff"};
    g_autofree char *too_long = g_strdup_printf(ALL(PUT("p/%0*d")), BUCKET_NAME_MAX - 1, 0);

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_read(texts[i], true, "refused 0 1");
    assert_read(ALL("1, {'s3': []}, {'s3': {'bucket': {'name': 'b'}}}, " PUT("p/a")), true,
                "[a] 0 3");
    assert_read(too_long, true, "0 1");
}

static void takes_nothing_of_a_text_that_breaks_off(void **state)
{
    (void)state;
    assert_read("{'Records': [" PUT("p/a") ",", true, "refused 0 1");
    assert_read(ALL(PUT("p/a")) "x", true, "refused 0 1");
}

static void heeds_a_member_only_in_its_place(void **state)
{
    (void)state;
    assert_read("{'x': " ALL(PUT("p/a")) ", 'Records': [[" PUT("p/b") "], " PUT("p/c") "]}", true,
                "[c] 0 1");
    assert_read(ALL("{'s3': {'object': {'key': 'p/a', 'userMetadata': {'key': 'p/b'}}, 'key': "
                    "'p/c', 'bucket': {'name': 'b', 'owner': [{'name': 'c'}]}}}"),
                true, "[a] 0 0");
    assert_read(ALL(PUT("p/a\\u0000b") "," PUT("p/\\ud83d\\ude00")), false,
                "[\xf0\x9f\x98\x80] 0 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decodes_names_only_where_they_are_encoded),
        cmocka_unit_test(takes_every_change_and_no_read),
        cmocka_unit_test(ignores_what_is_not_of_the_store),
        cmocka_unit_test(counts_what_is_malformed),
        cmocka_unit_test(takes_nothing_of_a_text_that_breaks_off),
        cmocka_unit_test(heeds_a_member_only_in_its_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
