/* Listing in ranges, against generated buckets in the orders in which servers list them. */
#include "controlplane/store/s3/list.h"

#include "controlplane/store/key_stretch.h"
#include "tests/unit/dataplane/testing.h"

#include <errno.h>

enum {
    MANY = 100000,
    SOME = 20000,
};

typedef char *name_fn(unsigned number);
typedef int order_fn(const char *left, const char *right);

static struct {
    GPtrArray *keys; /* in `order` */
    order_fn *order;
    bool ignores_after;
    bool hides_beginnings; /* from all but probes, as if they had been deleted since */
    GHashTable *probed;
    unsigned token_circle; /* pages after which the tokens repeat */
    unsigned failing_page;
    unsigned pages;
    unsigned probes;
    unsigned page_most; /* keys, if not 0 */
    unsigned listed;
} server;

struct outcome {
    int error;
    unsigned rounds; /* of requests, one after another */
    unsigned widest;
    unsigned missed;
    unsigned doubles;
};

static uint32_t scramble(unsigned number)
{
    return number * 2654435761U;
}

static char *hashed_name(unsigned number)
{
    return g_strdup_printf("%08x.bin", scramble(number));
}

static char *numbered_name(unsigned number)
{
    return g_strdup_printf("file-%07u", number);
}

static char *dated_name(unsigned number)
{
    unsigned hour = number / 20;

    return g_strdup_printf("logs/%u/%02u/%02u/%02u/%08x.gz", 2025 + hour / (24 * 28 * 12),
                           1 + hour / (24 * 28) % 12, 1 + hour / 24 % 28, hour % 24,
                           scramble(number));
}

static char *deep_name(unsigned number)
{
    return g_strdup_printf("warehouse/production/tables/events/version=2/data/%08x.parquet",
                           scramble(number));
}

static char *foreign_name(unsigned number)
{
    GString *name = g_string_new("фото/");

    for (uint32_t rest = scramble(number), i = 0; i < 7; rest >>= 5, i++)
        g_string_append_unichar(name, 0x430 + rest % 32);
    return g_string_free(name, false);
}

/* Folders beside names that sort on either side of a slash. */
static char *tangled_name(unsigned number)
{
    static const char *const joints[] = {"/", "-", ".", " ", "0", "-/"};

    return g_strdup_printf("%u%s%u%s%u", number % 7, joints[number / 7 % 6], number / 42 % 5,
                           joints[number / 210 % 6], number);
}

/* As SeaweedFS: a folder's keys come where its name is, without the slash. */
static int by_folders(const char *left, const char *right)
{
    for (; *left && *left == *right; left++)
        right++;
    return (*left == '/' ? 1 : 2 * (uint8_t)*left) - (*right == '/' ? 1 : 2 * (uint8_t)*right);
}

static int backwards(const char *left, const char *right)
{
    return -strcmp(left, right);
}

static int by_hash(const char *left, const char *right)
{
    uint32_t one = scramble(g_str_hash(left)), other = scramble(g_str_hash(right));

    return one == other ? strcmp(left, right) : (one > other) - (one < other);
}

static int compare_keys(const void *left, const void *right)
{
    return server.order(*(char *const *)left, *(char *const *)right);
}

static int compare_bytes(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void make_bucket(name_fn *name, unsigned count, order_fn *order)
{
    g_clear_pointer(&server.keys, g_ptr_array_unref);
    g_clear_pointer(&server.probed, g_hash_table_unref);
    server = (typeof(server)){.keys = g_ptr_array_new_with_free_func(g_free),
                              .order = order,
                              .probed = g_hash_table_new(NULL, NULL)};
    for (unsigned i = 0; i < count; i++)
        g_ptr_array_add(server.keys, name(i));
    g_ptr_array_sort(server.keys, compare_keys);
}

static guint first_after(const char *key)
{
    guint low = 0, high = server.keys->len;

    assert_true(g_utf8_validate(key, -1, NULL));
    assert_false(g_str_has_suffix(key, "/") || g_str_has_suffix(key, "."));
    while (low < high) {
        guint middle = (low + high) / 2;

        if (server.order(server.keys->pdata[middle], key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_deleted(const char *key)
{
    return server.hides_beginnings && g_hash_table_contains(server.probed, key);
}

static void answer(struct listing *listing)
{
    guint at = listing->token ? g_ascii_strtoull(listing->token, NULL, 10) : 0;

    if (listing->after && !server.ignores_after)
        at = first_after(listing->after);
    server.probes += listing->is_tried_once;
    if (!listing->is_tried_once && ++server.pages == server.failing_page) {
        listing->error = -EACCES;
        return;
    }
    listing->entries = g_array_new(false, false, sizeof(struct store_lookup));
    if (server.page_most)
        listing->keys_max = MIN(listing->keys_max, server.page_most);
    for (; at < server.keys->len && listing->entries->len < listing->keys_max; at++) {
        struct store_lookup entry = {.key = server.keys->pdata[at], .item.type = ITEM_FILE};

        if (listing->prefix && !g_str_has_prefix(entry.key, listing->prefix))
            continue;
        server.listed++;
        if (listing->after)
            g_hash_table_add(server.probed, server.keys->pdata[at]);
        else if (is_deleted(entry.key))
            continue;
        g_array_append_val(listing->entries, entry);
    }
    if (server.token_circle)
        at %= server.token_circle * LISTING_KEYS_MAX;
    if (at < server.keys->len)
        listing->next_token = g_strdup_printf("%u", at);
}

static void fetch(struct bucket *bucket, struct listing *listings, size_t count)
{
    (void)bucket;
    for (size_t i = 0; i < count; i++)
        answer(&listings[i]);
}

/* Calls `list` on a cursor until that has made a request. */
static void take_turn(void *cursor, struct store_page *page, GQueue *next, GHashTable *seen,
                      struct outcome *outcome)
{
    unsigned pages = server.pages;

    page->cursor = cursor;
    do {
        int error = list_in_ranges(NULL, fetch, page);

        outcome->error = error ? error : outcome->error;
        for (size_t i = 0; i < page->count; i++)
            outcome->doubles += !g_hash_table_add(seen, (char *)page->entries[i].key);
        if (page->fork)
            g_queue_push_tail(next, page->fork);
    } while (page->cursor && server.pages == pages);
    if (page->cursor)
        g_queue_push_tail(next, page->cursor);
}

static struct outcome list_all(bool may_fork)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    struct store_page *page = g_new0(struct store_page, 1);
    struct outcome outcome = {0};
    GQueue cursors = G_QUEUE_INIT;

    page->keys = g_string_chunk_new(1 << 16);
    page->may_fork = may_fork;
    for (g_queue_push_tail(&cursors, NULL); cursors.length > 0 && !outcome.error;) {
        outcome.rounds++;
        outcome.widest = MAX(outcome.widest, cursors.length);
        for (guint left = cursors.length; left > 0; left--)
            take_turn(g_queue_pop_head(&cursors), page, &cursors, seen, &outcome);
    }
    while (cursors.length > 0)
        bucket_abandon_list(NULL, g_queue_pop_head(&cursors));
    for (guint i = 0; i < server.keys->len; i++)
        outcome.missed += !g_hash_table_contains(seen, server.keys->pdata[i]) &&
                          !is_deleted(server.keys->pdata[i]);
    g_string_chunk_free(page->keys);
    g_free(page);
    return outcome;
}

static void small_buckets_cost_no_probe(void **state)
{
    static const unsigned sizes[] = {0, 1, STORE_PAGE_MAX, STORE_PAGE_MAX + 1, 1000, 1001, 2000};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        make_bucket(hashed_name, sizes[i], strcmp);

        struct outcome outcome = list_all(true);

        assert_int_equal(outcome.missed + outcome.doubles + server.probes, 0);
        assert_int_equal(server.pages, sizes[i] <= LISTING_KEYS_MAX ? 1 : 2);
    }
}

static void large_buckets_are_listed_side_by_side_for_little_more(void **state)
{
    name_fn *names[] = {hashed_name, numbered_name, dated_name, deep_name, foreign_name};
    unsigned pages = MANY / LISTING_KEYS_MAX;

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        make_bucket(names[i], MANY, strcmp);

        struct outcome outcome = list_all(true);

        assert_int_equal(outcome.missed + outcome.doubles, 0);
        assert_in_range(outcome.widest, 8, 16);
        assert_in_range(outcome.rounds, 1, pages / 3);
        assert_in_range(server.pages, pages, pages * 4 / 3);
        assert_in_range(server.probes, 1, pages);
    }
}

static void a_listing_forks_only_if_it_may(void **state)
{
    (void)state;
    make_bucket(hashed_name, SOME, strcmp);

    struct outcome outcome = list_all(false);

    assert_int_equal(outcome.missed + outcome.doubles + server.probes, 0);
    assert_int_equal(outcome.widest, 1);
}

static void no_key_is_missed_in_any_order(void **state)
{
    name_fn *names[] = {tangled_name, dated_name, hashed_name};
    order_fn *orders[] = {strcmp, by_folders, backwards, by_hash};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(names) * G_N_ELEMENTS(orders); i++) {
        make_bucket(names[i % G_N_ELEMENTS(names)], SOME, orders[i / G_N_ELEMENTS(names)]);

        struct outcome outcome = list_all(true);

        assert_int_equal(outcome.error, 0);
        assert_int_equal(outcome.missed, 0);
        assert_true(server.probes > 0 || server.order == backwards || server.order == by_hash);
    }
}

static void a_range_is_not_listed_in_an_unknown_order(void **state)
{
    order_fn *orders[] = {backwards, by_hash};
    g_autofree struct store_page *page = g_new0(struct store_page, 1);

    (void)state;
    page->within = &(struct key_range){"", "8"};
    page->keys = g_string_chunk_new(1 << 16);
    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++) {
        make_bucket(hashed_name, SOME, orders[i]);
        assert_int_equal(list_in_ranges(NULL, fetch, page), -STORE_EORDER);
    }
    g_string_chunk_free(page->keys);
}

static void a_server_that_ignores_where_to_start_causes_no_doubles(void **state)
{
    (void)state;
    make_bucket(hashed_name, SOME, strcmp);
    server.ignores_after = true;

    struct outcome outcome = list_all(true);

    assert_int_equal(outcome.missed + outcome.doubles, 0);
}

static void a_range_whose_end_is_deleted_misses_nothing_else(void **state)
{
    (void)state;
    make_bucket(hashed_name, SOME, strcmp);
    server.hides_beginnings = true;

    struct outcome outcome = list_all(true);

    assert_int_equal(outcome.error, 0);
    assert_true(outcome.doubles > 0);
    assert_int_equal(outcome.missed, 0);
}

static void a_page_that_fails_fails_its_range(void **state)
{
    (void)state;
    for (unsigned page = 1; page < 15; page += 3) {
        make_bucket(hashed_name, SOME, strcmp);
        server.failing_page = page;
        assert_int_equal(list_all(true).error, -EACCES);
    }
}

static void tokens_that_go_round_are_an_error(void **state)
{
    (void)state;
    for (unsigned circle = 1; circle < 8; circle += 2) {
        make_bucket(numbered_name, SOME, strcmp);
        server.token_circle = circle;
        assert_int_equal(list_all(false).error, -STORE_ESERVER);
    }
}

struct part {
    void *cursor;
    struct key_range stretch;
};

static void add_part(GQueue *parts, void *cursor, const struct key_range *stretch)
{
    g_queue_push_tail(
        parts, g_memdup2(&(struct part){cursor, key_range_copy(stretch)}, sizeof(struct part)));
}

static void add_parts(GQueue *parts, GArray *stretches)
{
    for (guint i = 0; i < stretches->len; i++)
        add_part(parts, NULL, &g_array_index(stretches, struct key_range, i));
    g_array_unref(stretches);
}

static void list_part(struct part *part, const char *high, struct store_page *page, GQueue *parts)
{
    if (high && key_range_has(&part->stretch, high)) {
        g_free(part->stretch.high);
        part->stretch.high = g_strdup(high);
    }
    page->cursor = part->cursor;
    page->within = &part->stretch;
    assert_int_equal(list_in_ranges(NULL, fetch, page), 0);
    if (page->fork)
        add_part(parts, page->fork, &part->stretch);
    if (page->cursor)
        add_part(parts, page->cursor, &part->stretch);
    key_range_clear(&part->stretch);
    g_free(part);
}

/* After `lowered_after` calls, the range ends at `lowered` instead, unless that is NULL. */
static struct outcome list_range(struct key_range range, char *lowered, unsigned lowered_after)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    const struct key_range first = range;
    struct store_page *page = g_new0(struct store_page, 1);
    struct outcome outcome = {0};
    GQueue parts = G_QUEUE_INIT;

    page->keys = g_string_chunk_new(1 << 16);
    page->may_fork = true;
    for (add_parts(&parts, key_stretches(&range)); parts.length > 0;) {
        if (lowered && outcome.rounds++ == lowered_after) {
            range.high = lowered;
            add_parts(&parts, key_stretches_behind(&range));
        }
        outcome.widest = MAX(outcome.widest, parts.length);
        list_part(g_queue_pop_head(&parts), range.high, page, &parts);
        for (size_t i = 0; i < page->count; i++) {
            assert_true(key_range_has(&first, page->entries[i].key));
            outcome.doubles += !g_hash_table_add(seen, (char *)page->entries[i].key);
        }
    }
    for (guint i = 0; i < server.keys->len; i++)
        outcome.missed += key_range_has(&range, server.keys->pdata[i]) &&
                          !g_hash_table_contains(seen, server.keys->pdata[i]);
    g_string_chunk_free(page->keys);
    g_free(page);
    return outcome;
}

/* Every short name over the characters around the slash. */
static char *thorny_name(unsigned number)
{
    static const char *const characters[] = {"\x01", "\x02", "-", ".", "/", "0", "a", "é"};
    GString *name = g_string_new("k");

    for (; number > 0; number = (number - 1) / G_N_ELEMENTS(characters))
        g_string_append(name, characters[(number - 1) % G_N_ELEMENTS(characters)]);
    return g_string_free(name, false);
}

static void drop_what_folders_cannot_hold(void)
{
    for (guint i = server.keys->len; i-- > 0;) {
        const char *key = server.keys->pdata[i];

        if (strstr(key, "//") || strstr(key, "/./") || strstr(key, "/../"))
            g_ptr_array_remove_index(server.keys, i);
    }
}

static void a_range_of_keys_is_listed_exactly_in_both_orders(void **state)
{
    enum {
        NAMES = 1 + 8 + 64 + 512 + 4096
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    (void)state;
    for (unsigned round = 0; round < 600; round++) {
        if (round % 300 == 0)
            make_bucket(thorny_name, NAMES, round == 0 ? strcmp : by_folders);
        if (round == 300)
            drop_what_folders_cannot_hold();

        g_autoptr(GPtrArray) bounds = g_ptr_array_new_with_free_func(g_free);

        for (unsigned i = 0; i < 3; i++)
            g_ptr_array_add(bounds,
                            thorny_name(g_rand_int_range(random, 0, NAMES >> round % 4 * 2)));
        g_ptr_array_sort(bounds, compare_bytes);

        struct key_range range = {round % 7 ? bounds->pdata[0] : "",
                                  round % 5 ? bounds->pdata[2] : NULL};

        server.page_most = 50 + round % 200;
        assert_int_equal(list_range(range, NULL, 0).missed, 0);
        assert_int_equal(list_range(range, bounds->pdata[1], round % 9).missed, 0);
        server.page_most = 0;
        assert_int_equal(list_range(range, NULL, 0).doubles, 0);
    }
}

static void a_range_costs_little_more_than_its_keys_and_is_listed_side_by_side(void **state)
{
    name_fn *names[] = {hashed_name, numbered_name, dated_name, deep_name, foreign_name};

    (void)state;
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(names); i++) {
        make_bucket(names[i / 2], MANY, i % 2 ? by_folders : strcmp);

        struct outcome outcome = list_range(
            (struct key_range){server.keys->pdata[MANY / 2], server.keys->pdata[MANY / 4 * 3]},
            NULL, 0);

        assert_int_equal(outcome.missed + outcome.doubles, 0);
        assert_in_range(server.listed, MANY / 4, MANY / 2);
        assert_true(outcome.widest >= 4);
    }
}

static int parse(const char *inside, struct listing *listing)
{
    g_autofree char *text = g_strdup_printf("<ListBucketResult>%s</ListBucketResult>", inside);

    listing_clear(listing);
    return listing_parse(&(struct bucket){.prefix = "p/"},
                         (struct bytes){(const uint8_t *)text, strlen(text)}, listing);
}

#define LAST "<IsTruncated>false</IsTruncated>"
#define ENCODED "<EncodingType>url</EncodingType>"
#define ENTRY(key)                                                                      \
    "<Contents><Key>" key "</Key><LastModified>1970-01-01T00:00:07.900Z</LastModified>" \
    "<ETag>&quot;abc&quot;</ETag><Size>5</Size></Contents>"

static void names_are_decoded_only_if_the_server_encoded_them(void **state)
{
    struct listing listing = {0};

    (void)state;
    assert_int_equal(parse(ENTRY("p%2Fa+b%20c%2B%25") ENTRY("p/nul%00") LAST ENCODED, &listing), 0);
    assert_string_equal(listing_entry(&listing, 0)->key, "a b c+%");
    assert_int_equal(listing_entry(&listing, 0)->item.fingerprint.size, 5);
    assert_int_equal(listing_entry(&listing, 0)->item.fingerprint.changed_ns, 7000000000);
    assert_int_equal(listing_entry(&listing, 1)->error, -STORE_ENAME);
    assert_int_equal(parse(ENTRY("p/a+b%20") LAST, &listing), 0);
    assert_string_equal(listing_entry(&listing, 0)->key, "a+b%20");
    listing_clear(&listing);
}

static void only_the_folders_own_keys_are_listed(void **state)
{
    struct listing listing = {0};

    (void)state;
    assert_int_equal(
        parse(ENTRY("p/") ENTRY("q/a") ENTRY("p/.spate/id") ENTRY("p/.spate/root") LAST, &listing),
        0);
    assert_int_equal(listing.entries->len, 1);
    assert_string_equal(listing_entry(&listing, 0)->key, ".spate/root");
    listing_clear(&listing);
}

static void a_page_that_may_be_incomplete_is_an_error(void **state)
{
    static const char *const pages[] = {
        "",
        ENTRY("p/a"),
        ENTRY("p/a") "<IsTruncated>true</IsTruncated>",
        "<IsTruncated>true</IsTruncated><NextContinuationToken/>",
        LAST "<Contents><Key>p/a</Key>",
        LAST "<Contents><Size>1</Size></Contents>",
    };
    struct listing listing = {0};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(pages); i++)
        assert_int_equal(parse(pages[i], &listing), -STORE_ESERVER);
    assert_int_equal(parse(LAST "<Contents><Key>p/a</Key></Contents>", &listing), 0);
    assert_int_equal(listing_entry(&listing, 0)->error, -STORE_ESERVER);
    listing_clear(&listing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_buckets_cost_no_probe),
        cmocka_unit_test(large_buckets_are_listed_side_by_side_for_little_more),
        cmocka_unit_test(a_listing_forks_only_if_it_may),
        cmocka_unit_test(no_key_is_missed_in_any_order),
        cmocka_unit_test(a_range_is_not_listed_in_an_unknown_order),
        cmocka_unit_test(a_server_that_ignores_where_to_start_causes_no_doubles),
        cmocka_unit_test(a_range_whose_end_is_deleted_misses_nothing_else),
        cmocka_unit_test(a_page_that_fails_fails_its_range),
        cmocka_unit_test(tokens_that_go_round_are_an_error),
        cmocka_unit_test(a_range_of_keys_is_listed_exactly_in_both_orders),
        cmocka_unit_test(a_range_costs_little_more_than_its_keys_and_is_listed_side_by_side),
        cmocka_unit_test(names_are_decoded_only_if_the_server_encoded_them),
        cmocka_unit_test(only_the_folders_own_keys_are_listed),
        cmocka_unit_test(a_page_that_may_be_incomplete_is_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
