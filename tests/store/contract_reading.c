/* Knowing a store again, and finding out what it holds. */
#include "controlplane/store/key_stretch.h"
#include "tests/store/contract.h"
#include "tests/store/subject.h"

enum {
    PIECE = 256 * 1024,
    PIECES = 4,
};

static bool passes_check(const struct store_options *options)
{
    g_autoptr(GError) error = NULL;
    struct store *store = store_open(options);
    uint64_t free_bytes;
    bool passes = store->calls->check(store, &free_bytes, &error);

    assert_true(passes == (error == NULL));
    store->calls->close(store);
    return passes;
}

static void a_replica_is_known_again_and_another_is_not_taken_for_it(void **state)
{
    struct store_options options = subject.options;
    char *canonical;
    char *identity;

    (void)state;
    options.location = subject_keep(g_strconcat(options.location, "/", NULL));
    assert_true(store_identify(&options, &canonical, &identity, NULL));
    assert_string_equal(subject_keep(canonical), subject.options.location);
    assert_string_equal(subject_keep(identity), subject.options.identity);

    options.location = subject_keep(g_strconcat(canonical, "-other", NULL));
    assert_false(passes_check(&options));
    assert_true(store_identify(&options, &canonical, &identity, NULL));
    options.location = subject_keep(canonical);
    assert_false(passes_check(&options));
    options.identity = subject_keep(identity);
    assert_true(passes_check(&options));
}

/* A directory, or what a fork has left of one. */
struct unlisted {
    const char *directory;
    void *cursor;
};

static void add_unlisted(GQueue *queue, const char *directory, void *cursor)
{
    struct unlisted unlisted = {subject_keep(g_strdup(directory)), cursor};

    g_queue_push_tail(queue, subject_keep(g_memdup2(&unlisted, sizeof(unlisted))));
}

static void take_page(struct store_page *page, const char *directory, GHashTable *items,
                      GQueue *queue)
{
    assert_int_equal(subject.calls->list(subject.store, directory, page), 0);
    for (const struct store_lookup *at = page->entries; at < page->entries + page->count; at++) {
        assert_int_equal(at->error, 0);
        if (at->item.type == ITEM_DIRECTORY)
            add_unlisted(queue, at->key, NULL);
        else if (!g_hash_table_insert(items, g_strdup(at->key),
                                      g_memdup2(&at->item, sizeof(at->item))))
            assert_true(page->may_fork);
    }
    if (page->fork)
        add_unlisted(queue, directory, g_steal_pointer(&page->fork));
}

/* The item of every file, by its key. */
static GHashTable *list_all(bool may_fork)
{
    GHashTable *items = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct store_page *page = subject_keep(g_new0(struct store_page, 1));
    GQueue queue = G_QUEUE_INIT;

    page->keys = g_string_chunk_new(4096);
    page->may_fork = may_fork;
    add_unlisted(&queue, "", NULL);
    while (queue.head) {
        const struct unlisted *next = g_queue_pop_head(&queue);

        page->cursor = next->cursor;
        do
            take_page(page, next->directory, items, &queue);
        while (page->cursor);
    }
    g_string_chunk_free(page->keys);
    return items;
}

static void a_listing_agrees_with_a_look_and_leaves_out_what_is_spates(void **state)
{
    static const char *const keys[] = {"plain",      "a b+c%20&<>",    "d/e/f",     "d-e",
                                       "d.e/\u00e9", "d/.spate/inner", ".spate-not"};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        hand_write(keys[i], text_bytes(keys[i]));
    hand_write(".spate/conflicts/kept", text_bytes("kept"));

    g_autoptr(GHashTable) items = list_all(false);

    assert_int_equal(g_hash_table_size(items), G_N_ELEMENTS(keys));
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const struct item *listed = g_hash_table_lookup(items, keys[i]);
        struct item found = subject_item(keys[i]);

        assert_non_null(listed);
        assert_int_equal(found.type, ITEM_FILE);
        assert_int_equal(found.fingerprint.size, strlen(keys[i]));
        assert_true(item_matches(listed, &found) && item_matches(&found, listed));
    }
}

static void a_long_listing_has_every_key_forked_or_not(void **state)
{
    enum {
        KEYS = 1100
    }; /* more than a page of the store's, and than one of S3's */
    struct store_op *ops = subject_keep(g_new(struct store_op, KEYS));
    struct store_page *page = subject_keep(g_new0(struct store_page, 1));

    (void)state;
    ops[0] = op_put("any", "");
    for (unsigned i = 0; i < KEYS; i++) {
        ops[i] = ops[0];
        ops[i].key = subject_keep(g_strdup_printf("%x", i * 2654435761U));
    }
    subject_call(subject.calls->stage, ops, KEYS);
    subject_publish(ops, KEYS);
    for (int may_fork = 0; may_fork < 2; may_fork++) {
        g_autoptr(GHashTable) items = list_all(may_fork);

        assert_int_equal(g_hash_table_size(items), KEYS);
        for (unsigned i = 0; i < KEYS; i++)
            assert_true(g_hash_table_contains(items, ops[i].key));
    }

    page->keys = g_string_chunk_new(4096);
    assert_int_equal(subject.calls->list(subject.store, "", page), 0);
    assert_non_null(page->cursor);
    subject.calls->abandon_list(subject.store, page->cursor);
    g_string_chunk_free(page->keys);
}

static void list_stretch(const struct key_range *stretch, struct store_page *page,
                         GHashTable *items)
{
    page->within = stretch;
    do
        take_page(page, "", items, NULL);
    while (page->cursor);
}

static void a_bucket_lists_exactly_the_keys_of_a_range(void **state)
{
    static const char *const keys[] = {"c",        "d 1",   "d-e/f", "d-e/g.h", "d-f",   "d.e",
                                       "d/.a",     "d/0/1", "d/e-1", "d/e/0",   "d/e/f", "d/e0",
                                       "d/\u00e9", "d0",    "d1/x",  "e"};
    static char *const bounds[] = {"",         "d",   "d-",   "d-e/g", "d-f",   "d/",
                                   "d/.",      "d/0", "d/e-", "d/e/0", "d/e/f", "d/e0",
                                   "d/\u00e9", "d0",  "d1/",  NULL};
    struct store_page *page = subject_keep(g_new0(struct store_page, 1));

    (void)state;
    if (!subject.store->is_flat)
        return;
    page->keys = g_string_chunk_new(4096);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        hand_write(keys[i], text_bytes(keys[i]));
    for (size_t low = 0; bounds[low]; low++) {
        for (size_t high = low + 1; high < G_N_ELEMENTS(bounds); high += 1 + low % 3) {
            struct key_range range = {bounds[low], bounds[high]};
            g_autoptr(GArray) stretches = key_stretches(&range);
            g_autoptr(GHashTable) items =
                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

            for (guint i = 0; i < stretches->len; i++)
                list_stretch(&g_array_index(stretches, struct key_range, i), page, items);
            for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
                if (g_hash_table_contains(items, keys[i]) != key_range_has(&range, keys[i]))
                    fail_msg("%s, from %s to %s", keys[i], range.low,
                             range.high ? range.high : "the end");
            }
        }
    }
    g_string_chunk_free(page->keys);
}

static void each_look_of_a_batch_has_its_own_outcome(void **state)
{
    struct store_lookup lookups[] = {
        {.key = "missing"}, {.key = ".spate/conflicts/kept"}, {.key = "file"}, {.key = "fil"}};

    (void)state;
    hand_write("file", text_bytes("content"));
    hand_write(lookups[1].key, text_bytes("kept"));
    subject.calls->stat(subject.store, lookups, G_N_ELEMENTS(lookups));
    assert_true(lookups[0].error == 0 && lookups[0].item.type == ITEM_ABSENT);
    assert_true(lookups[1].error < 0);
    assert_true(lookups[2].error == 0 && lookups[2].item.type == ITEM_FILE);
    assert_true(lookups[3].error == 0 && lookups[3].item.type == ITEM_ABSENT);
}

static void descriptions_fill_the_buffer_in_order(void **state)
{
    enum {
        SIZE = 40000
    };
    static const char *const keys[] = {"empty", "one", "two", "three"};
    struct store_description descriptions[G_N_ELEMENTS(keys)];
    struct bytes contents[G_N_ELEMENTS(keys)];
    size_t room = SIZE * 5 / 2;
    size_t length = room;
    uint8_t *buffer = subject_keep(g_malloc(room));

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        contents[i] = random_bytes(i ? SIZE : 0);
        hand_write(keys[i], contents[i]);
        descriptions[i] =
            (struct store_description){keys[i], subject_item(keys[i]), .want_content = true};
    }

    size_t done =
        subject.calls->describe(subject.store, descriptions, G_N_ELEMENTS(keys), buffer, &length);

    assert_int_equal(done, 3);
    assert_in_range(length, 2 * SIZE, room);
    for (size_t i = 0; i < done; i++) {
        assert_int_equal(descriptions[i].error, 0);
        assert_true(descriptions[i].has_content);
        assert_int_equal(descriptions[i].attributes.type, ITEM_FILE);
        assert_int_equal(descriptions[i].attributes.size, contents[i].length);
        assert_same_bytes(descriptions[i].content, contents[i]);
    }
}

static void what_has_changed_or_gone_is_not_described(void **state)
{
    (void)state;
    hand_write("file", text_bytes("first"));

    struct item first = subject_item("file");

    assert_int_equal(subject_describe("file", first).error, 0);
    hand_write("file", text_bytes("other"));
    assert_int_equal(subject_describe("file", first).error, -ESTALE);
    hand_remove("file");
    assert_int_equal(subject_describe("file", first).error, -ESTALE);
}

/* Returns an error or the offset reached, having compared all that was read. */
static int64_t read_from(struct store_reading *reading, uint64_t offset, struct bytes content)
{
    struct store_piece *pieces = subject_keep(g_new0(struct store_piece, PIECES));
    static _Alignas(4096) uint8_t room[PIECES][PIECE];

    for (size_t i = 0; i < PIECES; i++)
        pieces[i] = (struct store_piece){offset, .data = room[i], .length = PIECE};

    int count = subject.calls->read(subject.store, reading, pieces, PIECES);

    for (int i = 0; i < count; i++) {
        size_t length = MIN(PIECE, content.length - offset);

        assert_true(pieces[i].offset == offset && pieces[i].end == offset + length);
        assert_int_equal(pieces[i].run_count, 1);
        assert_true(pieces[i].runs[0].offset == offset && pieces[i].runs[0].length == length);
        assert_same_bytes((struct bytes){pieces[i].data, pieces[i].length},
                          (struct bytes){content.data + offset, length});
        offset += length;
    }
    assert_int_not_equal(count, 0);
    return count < 0 ? count : (int64_t)offset;
}

static struct store_reading begin_reading(const char *key, struct bytes content)
{
    hand_write(key, content);

    struct item item = subject_item(key);

    assert_int_equal(subject_describe(key, item).error, 0);
    return (struct store_reading){key, .fingerprint = item.fingerprint};
}

static void a_file_is_read_from_any_offset(void **state)
{
    struct bytes content = random_bytes(9 * PIECE + 77);
    struct store_reading reading = begin_reading("file", content);
    const int64_t starts[] = {0, 5L * PIECE, 12345, (int64_t)content.length - 1};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
        for (int64_t at = starts[i]; at < (int64_t)content.length;) {
            at = read_from(&reading, at, content);
            assert_true(at > 0);
        }
    }
}

/* A store may have read ahead, so the old content may still come; but never any of the new. */
static void a_read_never_mixes_two_contents(void **state)
{
    struct bytes content = random_bytes(9UL * PIECE);
    struct store_reading reading = begin_reading("file", content);
    int64_t at = read_from(&reading, 0, content);

    (void)state;
    hand_write("file", random_bytes(content.length));
    while (at > 0 && at < (int64_t)content.length)
        at = read_from(&reading, at, content);
    assert_true(at == -ESTALE || at == (int64_t)content.length);

    subject_reopen();
    assert_int_equal(read_from(&reading, PIECE, content), -ESTALE);
    hand_remove("file");
    assert_int_equal(read_from(&reading, 0, content), -ESTALE);
}

int contract_test_reading(void)
{
    const struct CMUnitTest tests[] = {
        subject_test(a_replica_is_known_again_and_another_is_not_taken_for_it),
        subject_test(a_listing_agrees_with_a_look_and_leaves_out_what_is_spates),
        subject_test(a_long_listing_has_every_key_forked_or_not),
        subject_test(a_bucket_lists_exactly_the_keys_of_a_range),
        subject_test(each_look_of_a_batch_has_its_own_outcome),
        subject_test(descriptions_fill_the_buffer_in_order),
        subject_test(what_has_changed_or_gone_is_not_described),
        subject_test(a_file_is_read_from_any_offset),
        subject_test(a_read_never_mixes_two_contents),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
