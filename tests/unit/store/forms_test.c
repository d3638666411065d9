/* What a tree holds, as objects, and back. */
#include "controlplane/store/forms.h"

#include "controlplane/store/errors.h"
#include "controlplane/store/key.h"
#include "controlplane/store/xattrs.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    ROUNDS = 3000,
    OWNER = 77,
    GROUP = 88,
};

#define PACK(...) pack((const char *const[]){__VA_ARGS__, NULL})

static const struct attributes A_FILE = {ITEM_FILE, 0640, 5, 6, {1700000000, 120000000}, .size = 3};
static const struct attributes AN_OBJECT = {ITEM_FILE, .modified = {1000, 0}};

static struct guise object;
static struct guise file;

static struct bytes bytes_of(const GByteArray *array)
{
    return (struct bytes){array->data, array->len};
}

static struct xattr text_xattr(const char *name, const char *value)
{
    return (struct xattr){name, {(const uint8_t *)value, strlen(value)}};
}

static GByteArray *pack_all(struct xattr *xattrs, size_t count)
{
    GByteArray *packed = g_byte_array_new();

    assert_int_equal(xattrs_pack(xattrs, count, packed), 0);
    return packed;
}

/* Names and values in turn. */
static GByteArray *pack(const char *const *words)
{
    struct xattr xattrs[16];
    size_t count = 0;

    for (; *words; words += 2)
        xattrs[count++] = text_xattr(words[0], words[1]);
    return pack_all(xattrs, count);
}

static void assert_same_xattrs(const GByteArray *one, const GByteArray *other)
{
    assert_int_equal(one->len, other->len);
    assert_memory_equal(one->data, other->data, one->len);
}

/* With NULL, that there is none. */
static void assert_xattr(const struct guise *guise, const char *name, const char *text)
{
    struct bytes value = {0};

    assert_int_equal(xattrs_find(bytes_of(guise->xattrs), name, &value), text != NULL);
    if (text) {
        g_autofree char *found = g_strndup((const char *)value.data, value.length);

        assert_string_equal(found, text);
    }
}

static void read_object(const char *name, const char *xattr, const char *value)
{
    g_autoptr(GByteArray) xattrs = PACK(xattr, value);

    assert_int_equal(form_file(name, &AN_OBJECT, bytes_of(xattrs), OWNER, GROUP, &file), 0);
}

static void names_come_back_as_they_went(void **state)
{
    static const struct {
        const char *key;
        enum form form;
        const char *name;
    } cases[] = {
        {"a/b", FORM_PLAIN, "a/b"},
        {"a/b", FORM_MARKER, "a/b/"},
        {"a/b", FORM_LINK, "a/b.rclonelink"},
        {"", FORM_MARKER, FORM_ROOT_MARKER},
        {"a/.rclonelink", FORM_PLAIN, "a/.rclonelink"},
        {"a.rclonelink", FORM_MARKER, "a.rclonelink/"},
        {"a.rclonelink", FORM_LINK, "a.rclonelink.rclonelink"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name = form_object_name(cases[i].key, cases[i].form);
        g_autofree char *key = form_tree_key(name);

        assert_true(form_has_object(cases[i].key, cases[i].form));
        assert_string_equal(name, cases[i].name);
        assert_string_equal(key, cases[i].key);
        assert_int_equal(form_of_object(name), cases[i].form);
    }
}

static void no_odd_name_is_taken_for_a_good_one(void **state)
{
    static const char *const odd[] = {"/",   "//",      "a//",           "../",
                                      "./",  ".spate/", "..rclonelink",  "...rclonelink",
                                      "/a/", "a/../b",  "/a.rclonelink", ".spate.rclonelink"};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(odd); i++) {
        g_autofree char *key = form_tree_key(odd[i]);

        assert_false(key_is_valid(key));
    }
    assert_int_equal(form_object("a.rclonelink", &A_FILE, (struct bytes){0}, &object),
                     -STORE_ENAME);
    assert_int_equal(form_object("a\xff", &A_FILE, (struct bytes){0}, &object), -STORE_ENAME);
}

/* As rclone 1.73 writes them. */
static void attributes_are_spelt_as_by_rclone(void **state)
{
    struct attributes old = {ITEM_SYMLINK, 0777, .modified = {-2, 750000000}, .size = 1};

    (void)state;
    assert_int_equal(form_object("a", &A_FILE, (struct bytes){0}, &object), 0);
    g_autoptr(GByteArray) expected =
        PACK("user.mode", "100640", "user.uid", "5", "user.gid", "6", "user.mtime", "1700000000.12",
             FORM_TYPE_XATTR, FORM_NO_TYPE);
    assert_same_xattrs(object.xattrs, expected);
    assert_int_equal(form_object("a", &old, (struct bytes){0}, &object), 0);
    assert_xattr(&object, "user.mode", "120777");
    assert_xattr(&object, "user.mtime", "-1.25");
}

static void times_are_read_in_both_spellings(void **state)
{
    static const struct {
        const char *text;
        struct timespec time;
    } cases[] = {
        {"1700000000", {1700000000, 0}},
        {"1700000000.0000000019", {1700000000, 1}},
        {"-0.25", {-1, 750000000}},
        {"2023-11-14T22:13:20.123456789Z", {1700000000, 123456789}},
        {"1970-01-01T00:59:58.75+01:00", {-2, 750000000}},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        read_object("a", "user.mtime", cases[i].text);
        assert_memory_equal(&file.attributes.modified, &cases[i].time, sizeof(struct timespec));
        assert_int_equal(file.xattrs->len, 0);
    }
}

static void a_malformed_value_stays_an_xattr(void **state)
{
    static const char *const cases[][2] = {
        {"user.mode", "fast"},      {"user.mode", "33188"},
        {"user.mode", "40755"},     {"user.mode", "20666"},
        {"user.mode", "1"},         {"user.uid", "-1"},
        {"user.uid", "4294967295"}, {"user.gid", "007"},
        {"user.mtime", "1e9"},      {"user.mtime", "1."},
        {"user.mtime", ""},         {"user.mtime", "99999999999999999999"},
        {"user.mtime", "\xff"},     {"user.spate-xattrs", "AAAA"},
        {"user.spate-xattrs", "!"}, {"user.spate-xattrs", ""},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct attributes *got = &file.attributes;

        read_object("a", cases[i][0], cases[i][1]);
        assert_xattr(&file, cases[i][0], cases[i][1]);
        assert_true(got->type == ITEM_FILE && got->mode == 0644 && got->owner == OWNER &&
                    got->group == GROUP && got->modified.tv_sec == AN_OBJECT.modified.tv_sec);
    }
}

static void what_can_be_no_file_is_refused(void **state)
{
    struct attributes large = {ITEM_FILE, .size = 4096};
    struct bytes none = {0};
    struct bytes torn = {(const uint8_t *)"a", 1};

    (void)state;
    assert_int_equal(form_file("a/", &large, none, 0, 0, &file), -EINVAL);
    assert_int_equal(form_file("a.rclonelink", &large, none, 0, 0, &file), -EINVAL);
    assert_int_equal(form_file("a.rclonelink", &AN_OBJECT, none, 0, 0, &file), -EINVAL);
    assert_int_equal(form_file("a", &large, torn, 0, 0, &file), -EBADMSG);
    assert_int_equal(form_object("a", &A_FILE, torn, &object), -EBADMSG);
}

static void the_largest_xattrs_are_dropped_first(void **state)
{
    g_autofree char *larger = g_strnfill(1100, 'x');
    g_autoptr(GByteArray) xattrs = PACK("user.a", larger, "user.b", larger + 100, "user.C", "c");
    g_autoptr(GByteArray) kept = PACK("user.b", larger + 100, "user.C", "c");

    (void)state;
    assert_int_equal(form_object("a", &A_FILE, bytes_of(xattrs), &object), 0);
    assert_int_equal(object.dropped, 1U << DROPPED_XATTR);
    assert_int_equal(form_file("a", &object.attributes, bytes_of(object.xattrs), 0, 0, &file), 0);
    assert_same_xattrs(file.xattrs, kept);
}

static void a_dropped_acl_gives_the_group_no_more_than_it_had(void **state)
{
    /* A version; then owner rw, named users r, group nothing, mask r, others nothing. */
    struct {
        uint32_t version;
        struct {
            uint16_t tag, permissions;
            uint32_t id;
        } entries[304];
    } acl = {2, {{1, 6, 0}, [301] = {4, 0, 0}, {16, 4, 0}, {32, 0, 0}}};
    struct xattr xattr = {ACL_ACCESS_XATTR, {(const uint8_t *)&acl, sizeof(acl)}};

    (void)state;
    for (uint32_t i = 1; i <= 300; i++)
        acl.entries[i] = (typeof(acl.entries[0])){2, 4, i};
    g_autoptr(GByteArray) xattrs = pack_all(&xattr, 1);
    assert_int_equal(form_object("a", &A_FILE, bytes_of(xattrs), &object), 0);
    assert_int_equal(object.dropped, 1U << DROPPED_ACL | 1U << DROPPED_MODE);
    assert_xattr(&object, "user.mode", "100600");
}

static void only_tags_that_would_come_back_become_tags(void **state)
{
    static const char *const others[] = {
        "b=1&a=2", "a=1&a=2",   "a",
        "=1",      "a=%2f",     "a=+",
        "a=%3C",   "aws%3Aa=1", "a=&b=&c=&d=&e=&f=&g=&h=&i=&j=&k="};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        g_autoptr(GByteArray) xattrs = PACK(FORM_TAGS_XATTR, others[i]);

        assert_int_equal(form_object("a", &A_FILE, bytes_of(xattrs), &object), 0);
        assert_xattr(&object, FORM_TAGS_XATTR, NULL);
    }
}

static bool one_in(GRand *random, int chances)
{
    return g_rand_int_range(random, 0, chances) == 0;
}

static uint64_t random_word(GRand *random)
{
    return (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
}

static struct attributes random_attributes(GRand *random)
{
    struct attributes made = {g_rand_int_range(random, ITEM_FILE, ITEM_FIFO + 1),
                              .mode = g_rand_int_range(random, 0, 010000)};

    made.owner = g_rand_int(random) % UINT32_MAX;
    made.group = one_in(random, 2);
    made.modified.tv_sec = (int64_t)random_word(random) >> g_rand_int_range(random, 0, 64);
    made.modified.tv_nsec = one_in(random, 4) ? 0 : g_rand_int_range(random, 0, 1000000000);
    if (made.type == ITEM_SYMLINK || (made.type == ITEM_FILE && one_in(random, 2)))
        made.size = g_rand_int_range(random, 1, 4096);
    return made;
}

static GByteArray *random_xattrs(GRand *random, size_t binary_max)
{
    static const char *const names[] = {"user.a",
                                        "user.A",
                                        "user.a b",
                                        "user.",
                                        "user.mode",
                                        "user.uid",
                                        "user.gid",
                                        "user.mtime",
                                        "user.spate",
                                        "user.spate-mode",
                                        "user.spate-xattrs",
                                        FORM_TYPE_XATTR,
                                        FORM_TAGS_XATTR,
                                        "user.expires",
                                        "user.x-amz-acl",
                                        "user.x-amz-meta-a",
                                        "trusted.a",
                                        ACL_DEFAULT_XATTR,
                                        "user.x-amz-meta-expires"};
    static const char *const values[] = {"",          "1",        "644",    "10644",     " a",
                                         "a\r\nb: c", "\xc3\xa9", "a=1&b=", FORM_NO_TYPE};
    static uint8_t binary[1024];
    struct xattr xattrs[G_N_ELEMENTS(names)];
    size_t count = 0;

    for (size_t i = 0; i < binary_max; i++)
        binary[i] = (uint8_t)g_rand_int(random);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        struct xattr xattr =
            text_xattr(names[i], values[g_rand_int(random) % G_N_ELEMENTS(values)]);

        if (one_in(random, 4))
            xattr.value = (struct bytes){binary, g_rand_int(random) % binary_max};
        if (one_in(random, 3))
            xattrs[count++] = xattr;
    }
    return pack_all(xattrs, count);
}

static void assert_a_bucket_can_hold(struct bytes xattrs)
{
    size_t metadata = 0;

    for (struct xattr xattr; xattrs_next(&xattrs, &xattr);) {
        g_autofree char *header = form_header_of_xattr(xattr.name, xattr.value);

        assert_non_null(header);
        g_autofree char *name = form_xattr_of_header(header);
        assert_string_equal(name, xattr.name);
        assert_null(memchr(xattr.value.data, '\n', xattr.value.length));
        if (g_str_has_prefix(header, FORM_METADATA_PREFIX))
            metadata += strlen(header) + xattr.value.length;
    }
    assert_in_range(metadata, 1, 2048 - 160);
}

static void a_tree_loses_nothing_in_a_bucket_without_saying_so(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        bool is_roomy = seed % 2 == 0;
        struct attributes given = random_attributes(random);
        g_autoptr(GByteArray) xattrs = random_xattrs(random, is_roomy ? 32 : 1024);
        g_autofree char *name = form_object_name("a", form_of_type(given.type));
        const struct attributes *got = &file.attributes;

        assert_int_equal(form_object("a", &given, bytes_of(xattrs), &object), 0);
        assert_a_bucket_can_hold(bytes_of(object.xattrs));
        object.attributes.modified = AN_OBJECT.modified;
        assert_int_equal(
            form_file(name, &object.attributes, bytes_of(object.xattrs), OWNER, GROUP, &file), 0);
        assert_true(got->type == given.type && got->mode == given.mode && got->size == given.size &&
                    got->owner == given.owner && got->group == given.group);
        assert_memory_equal(&got->modified, &given.modified, sizeof(given.modified));
        if (is_roomy)
            assert_int_equal(object.dropped, 0);
        if (object.dropped == 0)
            assert_same_xattrs(file.xattrs, xattrs);
    }
}

static void an_object_loses_nothing_in_a_tree(void **state)
{
    static const char *const headers[][3] = {
        {"Content-Type", "application/octet-stream", FORM_NO_TYPE},
        {"Content-Disposition", "inline", "attachment; filename=\"\xc3\xa9\""},
        {"Content-Encoding", "gzip", "br"},
        {"Expires", "Thu, 01 Jan 2032 00:00:00 GMT", "Thu, 01 Jan 1970 00:00:00 GMT"},
        {"x-amz-website-redirect-location", "/a", "https://example.org/"},
        {"x-amz-tagging", "a=1&b%20c=%2F", "%C3%A9="},
        {"X-Amz-Meta-Colour", "dark  red", "=?UTF-8?B?w6k=?="},
        {"x-amz-meta-content-type", "a", "application/octet-stream"},
        {"x-amz-meta-x-amz-meta-a", "1", "2"},
        {"x-amz-meta-mode", "100600", "fast"},
        {"x-amz-meta-uid", "1000", "0f3a-77"},
        {"x-amz-meta-mtime", "-5.5", "yesterday"},
    };

    (void)state;
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GPtrArray) words = g_ptr_array_new_null_terminated(1, g_free, true);

        for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
            if (one_in(random, 2))
                continue;
            g_ptr_array_add(words, form_xattr_of_header(headers[i][0]));
            g_ptr_array_add(words, g_strdup(headers[i][1 + one_in(random, 2)]));
        }
        g_autoptr(GByteArray) xattrs = pack((const char *const *)words->pdata);

        assert_int_equal(form_file("a", &AN_OBJECT, bytes_of(xattrs), OWNER, GROUP, &file), 0);
        assert_int_equal(form_object("a", &file.attributes, bytes_of(file.xattrs), &object), 0);
        for (guint i = 0; i < words->len; i += 2)
            assert_xattr(&object, words->pdata[i], words->pdata[i + 1]);
    }
}

static void only_an_objects_own_headers_travel(void **state)
{
    static const char *const others[] = {"ETag", "x-amz-acl", "X-Amz-Meta-Spate", "x-amz-meta-"};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        assert_null(form_xattr_of_header(others[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_come_back_as_they_went),
        cmocka_unit_test(no_odd_name_is_taken_for_a_good_one),
        cmocka_unit_test(attributes_are_spelt_as_by_rclone),
        cmocka_unit_test(times_are_read_in_both_spellings),
        cmocka_unit_test(a_malformed_value_stays_an_xattr),
        cmocka_unit_test(what_can_be_no_file_is_refused),
        cmocka_unit_test(the_largest_xattrs_are_dropped_first),
        cmocka_unit_test(a_dropped_acl_gives_the_group_no_more_than_it_had),
        cmocka_unit_test(only_tags_that_would_come_back_become_tags),
        cmocka_unit_test(a_tree_loses_nothing_in_a_bucket_without_saying_so),
        cmocka_unit_test(an_object_loses_nothing_in_a_tree),
        cmocka_unit_test(only_an_objects_own_headers_travel),
    };
    g_autoptr(GByteArray) of_object = object.xattrs = g_byte_array_new();
    g_autoptr(GByteArray) of_file = file.xattrs = g_byte_array_new();

    return cmocka_run_group_tests(tests, NULL, NULL);
}
