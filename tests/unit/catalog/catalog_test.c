#include "controlplane/base/error.h"
#include "controlplane/catalog/intent.h"
#include "controlplane/catalog/progress.h"

#include <dlfcn.h>
#include <ftw.h>
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

enum {
    MEMORY = 16 << 20,
    STORE = 0x1234
};

struct bench {
    char *path;
    struct database *database;
    struct catalog *catalog;
    uint64_t openings;
};

static void ignore(void *context, const char *key, const struct record *before,
                   const struct record *after)
{
    (void)context, (void)key, (void)before, (void)after;
}

static void open_catalog(struct bench *bench)
{
    bench->database = database_open(bench->path, MEMORY, NULL, NULL, NULL);
    assert_non_null(bench->database);
    bench->catalog =
        catalog_open(bench->database, STORE, &(struct origin){++bench->openings, 0}, ignore, NULL);
}

static void close_catalog(struct bench *bench)
{
    g_clear_pointer(&bench->catalog, catalog_close);
    g_clear_pointer(&bench->database, database_close);
}

static void restart(struct bench *bench)
{
    close_catalog(bench);
    open_catalog(bench);
}

static int set_up(void **state)
{
    struct bench *bench = *state = g_new0(struct bench, 1);

    bench->path = g_dir_make_tmp("spate-catalog-XXXXXX", NULL);
    open_catalog(bench);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **state)
{
    g_autofree struct bench *bench = *state;
    g_autofree char *path = bench->path;

    close_catalog(bench);
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct record change(struct bench *bench, const char *key, enum item_type type,
                            uint64_t size)
{
    struct record before = catalog_get(bench->catalog, key);
    struct record after = {
        .pedigree = version_mint(&before.pedigree, &bench->catalog->origin, 1, 1),
        .item = {.type = type, .fingerprint.size = size},
    };

    catalog_log(bench->catalog, key, &before, &after, NULL);
    return after;
}

static bool append_key(void *line, const char *key, const struct record *record)
{
    g_string_append_printf(line, "%s=%d ", key, (int)record->number);
    return true;
}

static void a_key_stands_in_the_oplog_once_at_its_latest_change(void **state)
{
    struct bench *bench = *state;
    g_autoptr(GString) oplog = g_string_new(NULL);

    change(bench, "a", ITEM_FILE, 1);
    change(bench, "b", ITEM_FILE, 20);
    change(bench, "c", ITEM_FILE, 300);
    change(bench, "a", ITEM_FILE, 4000);
    change(bench, "c", ITEM_ABSENT, 0);
    restart(bench);
    catalog_visit_oplog(bench->catalog, 0, append_key, oplog);
    assert_string_equal(oplog->str, "b=2 a=4 c=5 ");
    assert_int_equal(bench->catalog->totals.keys, 2);
    assert_int_equal(bench->catalog->totals.bytes, 4020);
    assert_int_equal(bench->catalog->totals.key_sum, key_hash("a") + key_hash("b"));
}

static void a_peek_serves_only_until_its_key_changes(void **state)
{
    struct bench *bench = *state;
    struct catalog *catalog = bench->catalog;
    const char *keys[] = {"left", "logged", "amended", "forgotten", "made", "uncommitted"};
    struct peek peeks[G_N_ELEMENTS(keys)];
    struct record records[G_N_ELEMENTS(keys)];

    for (size_t i = 0; i < 4; i++)
        change(bench, keys[i], ITEM_FILE, 1);
    catalog_commit(catalog);
    change(bench, "uncommitted", ITEM_FILE, 5);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        records[i] = catalog_peek(catalog, keys[i]);
        peeks[i] = peek_of(&records[i], catalog->committed_clock);
    }
    struct record amended = records[2];

    amended.item.fingerprint.size = 3;
    change(bench, "logged", ITEM_FILE, 2);
    catalog_amend(catalog, "amended", &records[2], &amended);
    catalog_forget(catalog, "forgotten", &records[3]);
    change(bench, "made", ITEM_FILE, 4);

    const uint64_t sizes[] = {1, 2, 3, 0, 4, 5};

    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        assert_int_equal(catalog_get_again(catalog, keys[i], &peeks[i]).item.fingerprint.size,
                         sizes[i]);
        peek_clear(&peeks[i]);
    }
    restart(bench);
    assert_int_equal(catalog_get_again(bench->catalog, "made", &peeks[0]).item.fingerprint.size, 4);
}

static void a_reader_finds_keys_in_any_order(void **state)
{
    struct bench *bench = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    char key[16];

    for (unsigned i = 0; i < 1000; i += 1 + i % 3) {
        g_snprintf(key, sizeof(key), "%04u", i);
        change(bench, key, ITEM_FILE, i);
    }
    restart(bench);

    struct reader *reader = reader_new(bench->database);

    for (unsigned step = 0, at = 0; step < 20000; step++) {
        at = (at + (unsigned)g_rand_int_range(random, 0, step % 100 < 90 ? 8 : 1100)) % 1100;
        g_snprintf(key, sizeof(key), "%04u", at);
        assert_int_equal(catalog_peek_next(bench->catalog, reader, key).number,
                         catalog_peek(bench->catalog, key).number);
    }
    reader_free(reader);
}

/* A catalog must open under a RocksDB that computes them itself. */
static void commits_have_the_checksums_that_rocksdb_gives(void **state)
{
    uint32_t (*theirs)(uint32_t, const char *, size_t) = dlsym(RTLD_NEXT, DATABASE_CRC32C);
    char data[1000];

    (void)state;
    assert_non_null(theirs);
    assert_ptr_equal(dlsym(RTLD_DEFAULT, DATABASE_CRC32C), database_crc32c);
    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = (char)(i * i >> 3);
    for (uint32_t i = 0; i < sizeof(data); i++)
        assert_int_equal(database_crc32c(i * i, data + i % 8, i - i % 8),
                         theirs(i * i, data + i % 8, i - i % 8));
}

static void a_lineage_has_one_stamp_for_each_opening_that_changed_the_key(void **state)
{
    struct bench *bench = *state;
    struct record first = change(bench, "a", ITEM_FILE, 1);
    struct lineage lineage;

    restart(bench);
    restart(bench);
    change(bench, "a", ITEM_FILE, 2);

    struct record last = change(bench, "a", ITEM_FILE, 3);

    catalog_lineage(bench->catalog, "a", &last, &lineage);
    assert_int_equal(lineage.count, 2);
    assert_true(lineage_covers(&lineage, &first.pedigree.version));
    assert_true(lineage_covers(&lineage, &last.pedigree.version));
}

static void a_route_resumes_where_both_histories_agree(void **state)
{
    struct bench *bench = *state;
    struct origin first = bench->catalog->origin;
    struct positions positions = {0};

    change(bench, "a", ITEM_FILE, 1);
    change(bench, "b", ITEM_FILE, 1);
    restart(bench);
    change(bench, "c", ITEM_FILE, 1);

    /* The target heard of a future that this catalog, restored from a backup, has forgotten. */
    positions_advance(bench->catalog, "berlin", 1, &positions, &(struct position){{99, 99}, 50});
    assert_int_equal(cursor_shared_with(bench->catalog, &positions), 0);
    positions_advance(bench->catalog, "berlin", 1, &positions, &(struct position){first, 40});
    positions_load(bench->catalog, "berlin", 1, &positions);
    assert_int_equal(positions.count, 2);
    assert_int_equal(cursor_shared_with(bench->catalog, &positions), 2);
}

static void parked_keys_outlast_a_restart_and_keep_their_first_time(void **state)
{
    struct bench *bench = *state;
    struct key_set parked;

    key_set_open(&parked, bench->catalog, TABLE_PARKED, UINT64_MAX);
    assert_true(key_set_add(&parked, &(struct key_set_member){"a", 10, 1, "full"}));
    assert_true(key_set_add(&parked, &(struct key_set_member){"b", 20, 2, "full"}));
    assert_false(key_set_add(&parked, &(struct key_set_member){"a", 30, 4, "denied"}));
    key_set_remove(&parked, "b");
    key_set_remove(&parked, "never");
    restart(bench);
    key_set_open(&parked, bench->catalog, TABLE_PARKED, UINT64_MAX);
    assert_int_equal(parked.count, 1);
    assert_int_equal(parked.bytes, 4);
    assert_int_equal(parked.oldest, 10);
    route_forget(bench->catalog, UINT64_MAX);
    key_set_open(&parked, bench->catalog, TABLE_PARKED, UINT64_MAX);
    assert_int_equal(parked.count, 0);
}

static void assert_sums_after_restart(struct bench *bench, struct key_set *set, uint64_t count)
{
    restart(bench);
    key_set_open(set, bench->catalog, TABLE_HELD, 1);
    assert_int_equal(set->count, count);
    assert_int_equal(set->bytes, 3 * count);
}

static void fill_to_large(struct key_set *set)
{
    for (int i = 0; i <= KEY_SET_LARGE; i++) {
        g_autofree char *key = g_strdup_printf("%d", i);

        key_set_add(set, &(struct key_set_member){key, 10 + i, 3, "held"});
    }
}

static void a_large_set_is_opened_from_its_sums(void **state)
{
    struct bench *bench = *state;
    struct key_set held;

    key_set_open(&held, bench->catalog, TABLE_HELD, 1);
    fill_to_large(&held);
    key_set_remove(&held, "0");
    assert_sums_after_restart(bench, &held, KEY_SET_LARGE);
    /* A walk would have found that the oldest has gone. */
    assert_int_equal(held.oldest, 10);
    key_set_remove(&held, "1");
    key_set_remove(&held, "2");
    assert_sums_after_restart(bench, &held, KEY_SET_LARGE - 2);
    assert_int_equal(held.oldest, 13);

    fill_to_large(&held);
    key_set_empty(&held);
    assert_sums_after_restart(bench, &held, 0);
    fill_to_large(&held);
    route_forget(bench->catalog, 1);
    assert_sums_after_restart(bench, &held, 0);
}

static void count_key(void *count, const char *key)
{
    assert_true(g_str_has_prefix(key, "d/"));
    ++*(int *)count;
}

static void beneath_a_directory_are_its_keys_and_not_its_neighbours(void **state)
{
    struct bench *bench = *state;
    int count = 0;

    change(bench, "d", ITEM_DIRECTORY, 0);
    change(bench, "d.txt", ITEM_FILE, 0);
    change(bench, "d0", ITEM_FILE, 0);
    change(bench, "d/gone", ITEM_ABSENT, 0);
    for (int i = 0; i < 2048; i++) {
        g_autofree char *key = g_strdup_printf("d/%d", i);

        change(bench, key, ITEM_FILE, 0);
    }
    catalog_change_beneath(bench->catalog, "d", count_key, &count);
    assert_int_equal(count, 2048);
}

static void an_intent_comes_back_until_it_is_dropped(void **state)
{
    struct bench *bench = *state;
    struct change link = {
        .op = {STORE_LINK, .key = "b", .link_key = "a", .link_fingerprint = {7, 8, 9, 0}},
        .lineage = &(struct lineage){1, {{3, {4, 5}}}},
        .conflict = CONFLICT_FOREIGN,
    };

    intent_save(bench->catalog, 1, (struct change *[]){&link, &link}, 2);
    intent_save(bench->catalog, 2, (struct change *[]){&link}, 1);
    intent_drop(bench->catalog, 1);
    restart(bench);

    g_autoptr(GPtrArray) changes = intents_load(bench->catalog);
    const struct change *loaded = changes->pdata[0];

    assert_int_equal(changes->len, 1);
    assert_string_equal(loaded->op.link_key, "a");
    assert_int_equal(loaded->op.link_fingerprint.id, 7);
    assert_true(loaded->op.keep_displaced);
    assert_true(lineage_covers(loaded->lineage, &link.lineage->marks[0]));
}

static void after_a_damaged_record_nothing_is_durable_any_more(void **state)
{
    struct bench *bench = *state;
    struct row row;

    change(bench, "a", ITEM_FILE, 1);
    row_begin(&row, STORE, TABLE_KEYS);
    row_add_text(&row, "a");
    catalog_put_number(bench->catalog, &row, 1);
    assert_true(database_sync(bench->database));
    catalog_get(bench->catalog, "a");
    assert_string_equal(database_failure(bench->database),
                        "Corruption: a record cannot be decoded");
    assert_false(database_sync(bench->database));
}

/* Leaves the catalog open, with a table whose first rows cannot be read. */
static void damage_first_keys(struct bench *bench)
{
    g_autofree char *pattern = g_build_filename(bench->path, "*.sst", NULL);
    glob_t tables;
    char key[16];

    for (unsigned i = 0; i < 1000; i++) {
        g_snprintf(key, sizeof(key), "%04u", i);
        change(bench, key, ITEM_FILE, i);
    }
    restart(bench);
    assert_int_equal(glob(pattern, 0, NULL, &tables), 0);

    FILE *table = fopen(tables.gl_pathv[0], "r+e");

    assert_int_equal(fseek(table, 4000, SEEK_SET), 0);
    assert_true(fputs("damage", table) >= 0);
    assert_int_equal(fclose(table), 0);
    globfree(&tables);
}

static void assert_damaged(const struct bench *bench)
{
    g_autoptr(GError) error = NULL;

    assert_false(database_check(bench->database, &error));
    assert_non_null(strstr(error->message, "the catalog is damaged"));
    assert_false(error_is_outage(error));
}

static void a_key_that_cannot_be_read_does_not_pass_for_a_new_one(void **state)
{
    struct bench *bench = *state;
    char key[16];

    damage_first_keys(bench);

    struct reader *reader = reader_new(bench->database);

    for (unsigned i = 0; i < 1000; i++) {
        g_snprintf(key, sizeof(key), "%04u", i);
        if (catalog_peek_next(bench->catalog, reader, key).number == 0)
            break;
    }
    assert_damaged(bench);
    reader_free(reader);
}

static void damage_that_only_a_compaction_meets_is_found(void **state)
{
    struct bench *bench = *state;
    static uint8_t zeros[64 * 1024];
    struct encoder value = encoder_over(zeros, sizeof(zeros));
    struct row row;

    damage_first_keys(bench);
    value.at = value.end;
    /* Writes stall long before this many, unless the tables are merged. */
    for (unsigned i = 0; i < 100000 && !database_failure(bench->database); i++) {
        row_begin(&row, STORE, TABLE_WANTED);
        row_add_number(&row, i);
        batch_put(bench->catalog->batch, &row, &value);
        catalog_commit(bench->catalog);
    }
    assert_damaged(bench);
}

static void a_newer_format_is_refused(void **state)
{
    struct bench *bench = *state;
    g_autoptr(GError) error = NULL;
    struct row row = {.length = 0};

    row_add_text(&row, "format");
    catalog_put_number(bench->catalog, &row, 2);
    close_catalog(bench);
    assert_null(database_open(bench->path, MEMORY, NULL, NULL, &error));
    assert_non_null(strstr(error->message, "run a newer Spate"));
}

#define CATALOG_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CATALOG_TEST(a_key_stands_in_the_oplog_once_at_its_latest_change),
        CATALOG_TEST(a_peek_serves_only_until_its_key_changes),
        CATALOG_TEST(a_reader_finds_keys_in_any_order),
        cmocka_unit_test(commits_have_the_checksums_that_rocksdb_gives),
        CATALOG_TEST(a_lineage_has_one_stamp_for_each_opening_that_changed_the_key),
        CATALOG_TEST(a_route_resumes_where_both_histories_agree),
        CATALOG_TEST(parked_keys_outlast_a_restart_and_keep_their_first_time),
        CATALOG_TEST(a_large_set_is_opened_from_its_sums),
        CATALOG_TEST(beneath_a_directory_are_its_keys_and_not_its_neighbours),
        CATALOG_TEST(an_intent_comes_back_until_it_is_dropped),
        CATALOG_TEST(after_a_damaged_record_nothing_is_durable_any_more),
        CATALOG_TEST(a_key_that_cannot_be_read_does_not_pass_for_a_new_one),
        CATALOG_TEST(damage_that_only_a_compaction_meets_is_found),
        CATALOG_TEST(a_newer_format_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
