/* Between an object's headers and what the rest of Spate knows of it. */
#include "controlplane/store/forms.h"
#include "controlplane/store/s3/object.h"
#include "controlplane/store/s3/seal.h"
#include "controlplane/store/s3/shelf.h"
#include "controlplane/store/s3/tags.h"

#include "tests/unit/dataplane/testing.h"

#define MD5 "5d41402abc4b2a76b9719d911017c592"
#define PAIRS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct bucket with_tags = {.traits.holds_tags = true};
static const struct bucket without_tags;

static struct bytes text_bytes(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

static void add_reply_header(struct s3_request *request, const char *name, const char *value)
{
    g_ptr_array_add(request->reply_headers, g_strdup(name));
    g_ptr_array_add(request->reply_headers, g_strdup(value));
}

/* Five bytes under "key", with these headers before the usual ones. */
static struct object object_with(const char *const *pairs, const char *tags)
{
    static const char *const usual[][2] = {{"etag", "\"" MD5 "\""},
                                           {"content-length", "5"},
                                           {"last-modified", "Thu, 01 Jan 1970 00:00:07 GMT"}};
    struct object object = {.key = "key"};
    g_auto(s3_request) request;

    s3_request_init(&request, "HEAD", "key");
    request.status = 200;
    for (; *pairs; pairs += 2)
        add_reply_header(&request, pairs[0], pairs[1]);
    for (size_t i = 0; i < G_N_ELEMENTS(usual); i++) {
        if (!s3_reply_header(&request, usual[i][0]))
            add_reply_header(&request, usual[i][0], usual[i][1]);
    }
    object.error = object_of_reply(&object, &request, tags);
    return object;
}

/* Without its texts. */
static struct object facts_with(const char *const *pairs, const char *tags)
{
    struct object object = object_with(pairs, tags);

    object_clear(&object);
    return object;
}

static uint64_t details_with(const char *const *pairs, const char *tags)
{
    return facts_with(pairs, tags).item.fingerprint.details;
}

/* Lasts until the next. */
static struct store_op op_with(const char *const *pairs)
{
    static GByteArray *packed;
    struct xattr xattrs[8];
    size_t count = 0;

    packed = packed ? packed : g_byte_array_new();
    for (; *pairs; pairs += 2)
        xattrs[count++] = (struct xattr){pairs[0], text_bytes(pairs[1])};
    assert_int_equal(xattrs_pack(xattrs, count, packed), 0);
    return (struct store_op){
        .key = "key",
        .xattrs = {packed->data, packed->len},
        .edition = {{1, 2, UINT64_MAX}},
        .attributes = {.size = 5,
                       .modified = {-5, 999999999},
                       .object = {etag_parse(MD5 "-3"), .is_of_tree = true}},
    };
}

/* The caller g_free()s it. */
static char *dressed_header(const struct bucket *bucket, const struct store_op *op, int parts,
                            const char *name, unsigned dropped)
{
    g_auto(s3_request) request;

    s3_request_init(&request, "PUT", "key");
    assert_int_equal(object_dress(bucket, &request, op, parts), dropped);
    return g_strdup(s3_request_header(&request, name));
}

static void assert_dressed(const struct bucket *bucket, const struct store_op *op, const char *name,
                           const char *value, unsigned dropped)
{
    g_autofree char *found = dressed_header(bucket, op, 0, name, dropped);

    assert_string_equal(found ? found : "(none)", value ? value : "(none)");
}

static void etags_differ_unless_only_their_quotes_do(void **state)
{
    static const char *const texts[] = {MD5,      MD5 "-1", MD5 "-2",          MD5 "-0",
                                        MD5 "-x", MD5 "0",  MD5 "-4294967297", "abc"};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autofree char *quoted = g_strdup_printf("\"%s\"", texts[i]);
        struct etag one = etag_parse(quoted);

        for (size_t j = 0; j < G_N_ELEMENTS(texts); j++) {
            struct etag other = etag_parse(texts[j]);

            assert_int_equal(etag_id(&one) == etag_id(&other), i == j);
        }
    }
    assert_int_equal(etag_parse(MD5 "-12").parts, 12);
    assert_int_equal(etag_parse(MD5).digest[0], 0x5d);
}

static void an_etag_is_an_md5_only_where_nothing_speaks_against_it(void **state)
{
    static const struct {
        const char *name, *value;
        bool has_md5;
    } cases[] = {
        {"x-amz-server-side-encryption", "AES256", true},
        {"x-amz-server-side-encryption", "aws:kms", false},
        {"x-amz-server-side-encryption", "aws:kms:dsse", false},
        {"x-amz-server-side-encryption-customer-algorithm", "AES256", false},
        {"etag", MD5 "-1", false},
        {"etag", "abc", false},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_int_equal(
            facts_with(PAIRS(cases[i].name, cases[i].value), NULL).attributes.object.has_md5,
            cases[i].has_md5);
}

static void only_an_etag_that_is_an_md5_contradicts_an_upload(void **state)
{
    static const struct {
        const char *name, *value;
        bool contradicts;
    } cases[] = {
        {"x-amz-server-side-encryption", "AES256", true},
        {"x-amz-server-side-encryption", "aws:kms", false},
        {"x-amz-server-side-encryption-customer-algorithm", "AES256", false},
        {"x-amz-storage-class", "EXPRESS_ONEZONE", false},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(s3_request) request;

        s3_request_init(&request, "PUT", "key");
        add_reply_header(&request, "etag", "\"" MD5 "\"");
        add_reply_header(&request, cases[i].name, cases[i].value);
        assert_int_equal(seal_is_contradicted(&(struct seal){.kind = SEAL_MD5}, &request),
                         cases[i].contradicts);
    }
}

static void a_reply_that_does_not_pin_the_object_down_is_an_error(void **state)
{
    static const char *const cases[][2] = {
        {"etag", "\"\""},
        {"etag", "\""},
        {"last-modified", "never"},
        {"content-length", "-1"},
        {"content-length", "99999999999999999999"},
        {"content-range", "bytes 0-5/5"},
        {"content-range", "bytes 0-4/*"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_int_equal(facts_with(PAIRS(cases[i][0], cases[i][1]), NULL).error, -STORE_ESERVER);
    assert_int_equal(facts_with(PAIRS("content-range", "bytes 0-4/9"), NULL).attributes.size, 9);
}

static void details_move_only_with_what_users_set(void **state)
{
    uint64_t plain = details_with(PAIRS("server", "any"), NULL);

    (void)state;
    assert_true(plain > 1);
    assert_int_equal(details_with(PAIRS("content-type", "binary/octet-stream"), ""), plain);
    assert_int_equal(details_with(PAIRS(OBJECT_IMPRINT_HEADER, "x"), NULL), plain);
    assert_int_not_equal(details_with(PAIRS("content-type", "text/plain"), NULL), plain);
    assert_int_not_equal(details_with(PAIRS("x-amz-meta-a", ""), NULL), plain);
    assert_int_not_equal(details_with(PAIRS("server", "any"), "a="), plain);
    assert_int_equal(details_with(PAIRS("x-amz-meta-a", "1", "expires", "0"), NULL),
                     details_with(PAIRS("expires", "0", "x-amz-meta-a", "1"), NULL));
    assert_int_equal(details_with(PAIRS("x-amz-meta-a", "1", "x-amz-meta-a", "2"), NULL),
                     details_with(PAIRS("x-amz-meta-a", "1,2"), NULL));
}

static void an_imprint_comes_back_only_on_its_own_object(void **state)
{
    struct store_op op = op_with(PAIRS("user.a", "b"));
    g_autofree char *imprint = dressed_header(&with_tags, &op, 0, OBJECT_IMPRINT_HEADER, 0);
    struct object own = facts_with(PAIRS(OBJECT_IMPRINT_HEADER, imprint), NULL);

    (void)state;
    assert_memory_equal(&own.imprint.edition, &op.edition, sizeof(op.edition));
    assert_memory_equal(&own.imprint.etag, &op.attributes.object.etag, sizeof(struct etag));
    assert_int_equal(own.imprint.modified_ns, wrapped_ns(op.attributes.modified));
    assert_int_equal(own.attributes.modified.tv_sec, -5);
    assert_true(own.attributes.object.is_of_tree);
    assert_null(dressed_header(&with_tags, &op, -1, OBJECT_IMPRINT_HEADER, 0));

    op.key = "other";

    g_autofree char *of_other = dressed_header(&with_tags, &op, 0, OBJECT_IMPRINT_HEADER, 0);
    struct object others[] = {
        facts_with(PAIRS(OBJECT_IMPRINT_HEADER, of_other), NULL),
        facts_with(PAIRS(OBJECT_IMPRINT_HEADER, imprint, "content-length", "6"), NULL),
        facts_with(PAIRS(OBJECT_IMPRINT_HEADER, imprint, "etag", (MD5 "-1")), NULL),
        facts_with(PAIRS(OBJECT_IMPRINT_HEADER, imprint + 1), NULL),
    };

    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        assert_int_equal(others[i].imprint.edition.words[0], 0);
        assert_int_equal(others[i].attributes.modified.tv_sec, 7);
    }
}

static void users_metadata_comes_before_the_imprint(void **state)
{
    g_autofree char *value = g_strnfill(2000, 'x');
    struct store_op op = op_with(PAIRS("user.a", value));

    (void)state;
    assert_dressed(&with_tags, &op, "x-amz-meta-a", value, 0);
    assert_dressed(&with_tags, &op, OBJECT_IMPRINT_HEADER, NULL, 0);
}

static void a_peers_xattrs_make_no_headers_of_their_own(void **state)
{
    struct store_op op = op_with(PAIRS("user.a", "b\r\nx-amz-acl: public-read", "user.c", "é"));

    (void)state;
    assert_dressed(&with_tags, &op, "x-amz-meta-a", NULL, 1U << DROPPED_XATTR);
    assert_dressed(&with_tags, &op, "x-amz-meta-c", "é", 1U << DROPPED_XATTR);
    op.xattrs.length--;
    assert_dressed(&with_tags, &op, "x-amz-meta-c", NULL, 1U << DROPPED_XATTR);
    op = op_with(PAIRS("user.x-amz-acl", "public-read"));
    assert_dressed(&with_tags, &op, "x-amz-acl", NULL, 1U << DROPPED_XATTR);
    op = op_with(PAIRS(FORM_TAGS_XATTR, "a=b\r\nx-amz-acl: public-read"));
    assert_dressed(&with_tags, &op, "x-amz-tagging", NULL, 1U << DROPPED_TAGS);
}

static void tags_have_one_spelling(void **state)
{
    struct store_op op = op_with(PAIRS(FORM_TAGS_XATTR, "b+c=%2b&a"));
    g_autofree char *tags =
        tags_of_document(text_bytes("<Tagging><TagSet><Tag><Key>b c</Key><Value>+</Value></Tag>"
                                    "<Tag><Key>a</Key><Value/></Tag></TagSet></Tagging>"));

    (void)state;
    assert_string_equal(tags, "a=&b%20c=%2B");
    assert_dressed(&with_tags, &op, "x-amz-tagging", tags, 0);
    assert_dressed(&without_tags, &op, "x-amz-tagging", NULL, 1U << DROPPED_TAGS);
    assert_null(tags_of_document(text_bytes("<Other/>")));
    assert_null(tags_of_query(text_bytes("a=1&a=2")));
    assert_null(tags_of_query(text_bytes("a&b&c&d&e&f&g&h&i&j&k")));
}

static void objects_compare_by_what_the_bucket_can_hold(void **state)
{
    struct object object =
        object_with(PAIRS("content-type", "binary/octet-stream", "x-amz-meta-a", "1"), "t=1");
    struct store_op op = op_with(PAIRS("user.a", "1", FORM_TAGS_XATTR, "t=1"));

    (void)state;
    assert_int_equal(object_compare(&with_tags, &object, &op), OBJECT_ALIKE);
    op = op_with(PAIRS("user.a", "1"));
    assert_int_equal(object_compare(&with_tags, &object, &op), OBJECT_TAGS_DIFFER);
    assert_int_equal(object_compare(&without_tags, &object, &op), OBJECT_ALIKE);
    op = op_with(PAIRS("user.a", "2"));
    assert_int_equal(object_compare(&with_tags, &object, &op), OBJECT_HEADERS_DIFFER);
    op = op_with(PAIRS(FORM_TAGS_XATTR, "t=1"));
    assert_int_equal(object_compare(&with_tags, &object, &op), OBJECT_HEADERS_DIFFER);
    object_clear(&object);
}

static void the_shelf_gives_only_the_state_expected_and_only_for_a_while(void **state)
{
    struct budget_account account = {0};
    struct shelf *shelf = shelf_new(&account);
    struct object object = object_with(PAIRS("x-amz-meta-a", "1"), NULL);
    struct item retagged = facts_with(PAIRS("x-amz-meta-a", "1"), "t=1").item;
    struct object found = {.key = "key"};

    (void)state;
    shelf_put(shelf, &object);
    object_clear(&object);
    assert_false(shelf_get(shelf, &retagged, &found));
    assert_true(shelf_get(shelf, &object.item, &found));
    assert_false(shelf_expire(shelf, INT64_MAX));
    assert_int_equal(account.held, 0);
    store_set_memory(1 << 20);
    for (unsigned i = 0; i < 1000; i++) {
        g_autofree char *key = g_strdup_printf("%u", i);

        found.key = key;
        shelf_put(shelf, &found);
    }
    assert_in_range(account.held, 1, (1 << 20) / 8);
    object_clear(&found);
    shelf_free(shelf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(etags_differ_unless_only_their_quotes_do),
        cmocka_unit_test(an_etag_is_an_md5_only_where_nothing_speaks_against_it),
        cmocka_unit_test(only_an_etag_that_is_an_md5_contradicts_an_upload),
        cmocka_unit_test(a_reply_that_does_not_pin_the_object_down_is_an_error),
        cmocka_unit_test(details_move_only_with_what_users_set),
        cmocka_unit_test(an_imprint_comes_back_only_on_its_own_object),
        cmocka_unit_test(users_metadata_comes_before_the_imprint),
        cmocka_unit_test(a_peers_xattrs_make_no_headers_of_their_own),
        cmocka_unit_test(tags_have_one_spelling),
        cmocka_unit_test(objects_compare_by_what_the_bucket_can_hold),
        cmocka_unit_test(the_shelf_gives_only_the_state_expected_and_only_for_a_while),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
