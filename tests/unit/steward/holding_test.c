/* A real steward whose store is missing, so that its catalog has only what a test puts there. */
#include "controlplane/steward/holding.h"

#include "controlplane/steward/census.h"
#include "controlplane/steward/range_calls.h"
#include "controlplane/steward/sideline.h"
#include "tests/unit/dataplane/testing.h"

#include <ftw.h>
#include <stdio.h>

enum {
    STORE = 0x1234,
    KEYS = 40000, /* several times a sample, and many slices */
    MIDDLE = KEYS / 2,
};

#define KEY_FORMAT "data/%06u.bin"
#define BOUND "data/02"

static const struct key_range ALL = {"", NULL};
static const struct key_range LOWER = {"", BOUND};
static const struct key_range UPPER = {BOUND, NULL};

static struct {
    char *path;
    struct database *database;
    struct steward *steward;
    atomic_bool listening;
    struct lease_term term;
    struct membership membership;
} bench;

struct view {
    struct catalog_totals totals;
    bool is_settled;
    bool is_halted;
};

static void ignore_stop(void *context, struct steward *steward)
{
    (void)context, (void)steward;
}

static void start(void)
{
    g_autofree char *location = g_build_filename(bench.path, "missing", NULL);
    char *accept[] = {NULL};

    bench.steward = steward_start(
        &(struct steward_host){bench.database, .stopped = ignore_stop,
                               .listening = &bench.listening, .membership = &bench.membership},
        &(struct store_config){
            .name = "source", .id = STORE, .location = location, .identity = "", .accept = accept});
}

static void stop(void)
{
    steward_stop(bench.steward, "the test says so");
    steward_free(bench.steward);
}

static void take_view(void *view)
{
    const struct holding *holding = bench.steward->holding;

    *(struct view *)view = (struct view){bench.steward->catalog->totals,
                                         holding_is_settled(holding), holding_obstacle(holding)};
}

static struct view look(void)
{
    struct view view;

    loop_call(bench.steward->loop, take_view, &view);
    return view;
}

static void take(struct key_range keys, uint64_t epoch, uint64_t since)
{
    steward_take_range(bench.steward, &(struct lease){keys, epoch, since});
}

static void until_settled_with(uint64_t keys)
{
    int64_t deadline = g_get_monotonic_time() + SECONDS(60);

    for (struct view view = look(); !view.is_settled || view.totals.keys != keys; view = look()) {
        assert_true(g_get_monotonic_time() < deadline);
        g_usleep(1000);
    }
}

static struct range_load weigh(struct key_range keys)
{
    struct range_load load;

    steward_weigh_ranges(bench.steward, &keys, 1, &load);
    return load;
}

static void until_weighing(struct key_range keys, uint64_t count)
{
    int64_t deadline = g_get_monotonic_time() + SECONDS(60);

    while (weigh(keys).keys < count * 9 / 10) {
        assert_true(g_get_monotonic_time() < deadline);
        g_usleep(1000);
    }
    assert_true(weigh(keys).keys <= count * 11 / 10);
}

static void log_keys(void *unused)
{
    g_autoptr(GArray) all = key_ranges_all();

    (void)unused;
    for (unsigned i = 0; i < KEYS; i++) {
        g_autofree char *key = g_strdup_printf(KEY_FORMAT, i);
        struct record record = {
            .pedigree = {{1, holding_origin(bench.steward, key)}, .solo = true},
            .item.type = ITEM_FILE,
        };

        catalog_log(bench.steward->catalog, key, &(struct record){0}, &record, NULL);
    }
    holding_mark(bench.steward->holding, all, TENURE_SCANNED);
}

static int set_up(void **state)
{
    (void)state;
    bench.path = g_dir_make_tmp("spate-holding-XXXXXX", NULL);
    bench.database = database_open(bench.path, 16 << 20, NULL, NULL, NULL);
    bench.membership.term = &bench.term;
    start();
    take(ALL, 1, 1);
    until_settled_with(0);
    loop_call(bench.steward->loop, log_keys, NULL);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    stop();
    database_close(bench.database);
    nftw(bench.path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(bench.path);
    return 0;
}

static void count_call(void *calls)
{
    ++*(atomic_uint *)calls;
}

static void what_is_given_up_is_forgotten_and_nothing_is_logged(void **state)
{
    atomic_uint calls = 0;

    (void)state;
    steward_give_up_range(bench.steward, &UPPER, true, count_call, &calls);
    until_settled_with(MIDDLE);
    assert_int_equal(look().totals.head, KEYS);
    assert_int_equal(weigh(UPPER).keys, 0);
    stop();
    start();
    assert_int_equal(calls, 1);
}

static void a_restart_keeps_only_what_is_leased_since_the_same_epoch(void **state)
{
    (void)state;
    stop();
    start();
    take(LOWER, 5, 1);
    assert_true(look().is_halted);
    take(UPPER, 5, 5);
    assert_false(look().is_halted);
    assert_true(weigh(UPPER).is_listing);
    until_settled_with(MIDDLE);
    assert_false(weigh(LOWER).is_listing);
    until_weighing(LOWER, MIDDLE);
}

static void give_up_and_stop_at_once(void *unused)
{
    (void)unused;
    holding_give_up(bench.steward->holding, &UPPER, false, NULL, NULL);
    sidelines_stop(bench.steward, "as if by a crash");
}

/* Even by the same lease, or the keys that were forgotten first would never be scanned. */
static void a_range_that_was_half_forgotten_is_not_kept(void **state)
{
    (void)state;
    loop_call(bench.steward->loop, give_up_and_stop_at_once, NULL);
    assert_int_equal(look().totals.keys, KEYS);
    stop();
    start();
    take(ALL, 1, 1);
    until_settled_with(MIDDLE);
    assert_true(weigh(UPPER).is_listing);
    assert_false(weigh(LOWER).is_listing);
}

static void splits_are_near_their_share_and_strictly_inside(void **state)
{
    (void)state;
    for (unsigned tenths = 0; tenths <= 10; tenths++) {
        g_autofree char *bound =
            steward_find_split(bench.steward, &UPPER, MEASURE_KEYS, tenths / 10.0);
        unsigned wanted = MIDDLE + MIDDLE * tenths / 10;
        g_autofree char *least = g_strdup_printf(KEY_FORMAT, wanted - MIDDLE / 20);
        g_autofree char *most = g_strdup_printf(KEY_FORMAT, wanted + MIDDLE / 20);

        assert_true(strcmp(bound, BOUND) > 0);
        assert_true(key_range_has(&(struct key_range){least, most}, bound));
        assert_false(g_str_has_suffix(bound, ".bin"));
    }
    assert_null(
        steward_find_split(bench.steward, &(struct key_range){"e", NULL}, MEASURE_KEYS, 0.5));
    assert_null(steward_find_split(bench.steward, &ALL, MEASURE_WORK, 0.5));
}

static void a_sample_that_has_grown_thin_is_drawn_anew(void **state)
{
    const struct key_range few = {"", "data/0001"};
    int64_t deadline = g_get_monotonic_time() + SECONDS(60);

    (void)state;
    steward_give_up_range(bench.steward, &(struct key_range){few.high, NULL}, true, NULL, NULL);
    until_settled_with(100);
    while (weigh(few).keys != 100) {
        assert_true(g_get_monotonic_time() < deadline);
        g_usleep(1000);
    }
}

static void note_fronts(void *unused)
{
    (void)unused;
    census_note_front(bench.steward->census, "m/1");
    census_note_front(bench.steward->census, "t/1");
}

static void a_listing_under_way_is_split_at_its_fronts(void **state)
{
    const struct key_range unlisted = {"e", NULL};

    (void)state;
    take(unlisted, 2, 2);
    until_settled_with(KEYS);
    loop_call(bench.steward->loop, note_fronts, NULL);

    g_autofree char *bound = steward_find_split(bench.steward, &unlisted, MEASURE_WORK, 0.5);

    assert_string_equal(bound, "t");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(what_is_given_up_is_forgotten_and_nothing_is_logged),
        TEST(a_restart_keeps_only_what_is_leased_since_the_same_epoch),
        TEST(a_range_that_was_half_forgotten_is_not_kept),
        TEST(splits_are_near_their_share_and_strictly_inside),
        TEST(a_sample_that_has_grown_thin_is_drawn_anew),
        TEST(a_listing_under_way_is_split_at_its_fronts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
