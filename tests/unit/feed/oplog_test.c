/* A real steward between a bucket in memory and an outside oplog that the test speaks for. */
#include "controlplane/catalog/hints.h"
#include "controlplane/engine_ranges.h"
#include "controlplane/feed/follower.h"
#include "controlplane/feed/kind.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/steward/holding.h"
#include "controlplane/store/dir/dir.h"
#include "controlplane/store/key_sets.h"

#include <errno.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define PATIENCE SECONDS(60)

enum {
    MEMORY = 16 << 20
};

static struct {
    GMutex lock;
    GHashTable *sizes; /* by key */
    _Atomic(const char *) failing_prefix;
    atomic_bool holds_looks; /* after they have seen the object */
    atomic_bool holds_listings;
    _Atomic uint64_t looks[LOOKUP_TO_READ + 1]; /* by aim */
} bucket;

static struct {
    struct feed feed;
    atomic_bool is_open;
    char *opened_at;
    const char *says_at_once; /* during feed_open() */
    bool is_behind;
    uint64_t given;
    _Atomic uint64_t kept;
} oplog;

static struct {
    char *path;
    struct store_config store;
    struct steward_host host;
    struct steward *steward;
    atomic_bool listening;
} site;

static void pause_while(const atomic_bool *condition)
{
    while (*condition)
        g_usleep(1000);
}

static void put(const char *key, size_t size)
{
    g_mutex_lock(&bucket.lock);
    g_hash_table_insert(bucket.sizes, g_strdup(key), GSIZE_TO_POINTER(size));
    g_mutex_unlock(&bucket.lock);
}

static struct item item_of(const char *key)
{
    size_t size = GPOINTER_TO_SIZE(g_hash_table_lookup(bucket.sizes, key));

    return (struct item){size ? ITEM_FILE : ITEM_ABSENT, .fingerprint.size = size};
}

static void stat_objects(struct store *store, struct store_lookup *lookups, size_t count)
{
    const char *failing = bucket.failing_prefix;

    (void)store;
    g_mutex_lock(&bucket.lock);
    for (struct store_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        lookup->item = item_of(lookup->key);
        lookup->error = failing && g_str_has_prefix(lookup->key, failing) ? -STORE_ESERVER : 0;
        bucket.looks[lookup->aim]++;
    }
    g_mutex_unlock(&bucket.lock);
    pause_while(&bucket.holds_looks);
}

static int list_objects(struct store *store, const char *directory, struct store_page *page)
{
    GHashTableIter objects;
    void *key;

    (void)store, (void)directory;
    pause_while(&bucket.holds_listings);
    g_mutex_lock(&bucket.lock);
    g_assert(g_hash_table_size(bucket.sizes) <= STORE_PAGE_MAX);
    for (g_hash_table_iter_init(&objects, bucket.sizes);
         g_hash_table_iter_next(&objects, &key, NULL);)
        page->entries[page->count++] =
            (struct store_lookup){g_string_chunk_insert(page->keys, key), .item = item_of(key)};
    g_mutex_unlock(&bucket.lock);
    page->cursor = NULL;
    return 0;
}

static bool check_bucket(struct store *store, uint64_t *free_bytes, GError **error)
{
    (void)store, (void)error;
    *free_bytes = 0;
    return true;
}

static void close_bucket(struct store *store)
{
    g_free(store);
}

/* A steward is stopped with its looks cancelled, so those that were held may end. */
static void let_go(struct store *store)
{
    (void)store;
    bucket.holds_looks = bucket.holds_listings = false;
}

/* These two stand in for store/dir/dir.c. */
struct store *dir_open(const struct store_options *options)
{
    static const struct store_calls calls = {close_bucket, let_go, check_bucket, list_objects,
                                             .stat = stat_objects};
    struct store *store = g_new0(struct store, 1);

    (void)options;
    store->calls = &calls;
    store->is_flat = true;
    return store;
}

bool dir_identify(const char *location, bool accepting, char **canonical, char **identity,
                  GError **error)
{
    (void)location, (void)accepting, (void)canonical, (void)identity, (void)error;
    return false;
}

static void give(GPtrArray *keys, const char *position, bool is_doubted)
{
    struct feed_listener *listener = &oplog.feed.listener;

    listener->keep(listener->context,
                   (struct feed_batch){keys, g_bytes_new(position, strlen(position) + 1),
                                       ++oplog.given, is_doubted, oplog.is_behind});
}

static GPtrArray *keys_of(const char *words)
{
    g_auto(GStrv) parts = g_strsplit(words, " ", -1);
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);

    for (char **part = parts; *part; part++)
        g_ptr_array_add(keys, g_strdup(*part));
    return keys;
}

static void close_oplog(struct feed *feed)
{
    (void)feed;
    oplog.is_open = false;
}

static struct feed_state state_of_oplog(struct feed *feed)
{
    (void)feed;
    return (struct feed_state){"oplog", .sees_all = true, .is_live = true};
}

static void note_kept(struct feed *feed, uint64_t ticket)
{
    (void)feed;
    oplog.kept = ticket;
}

/* This stands in for feed/mongodb_feed.c. */
struct feed *mongodb_feed_open(const struct store_config *store, struct feed_listener listener)
{
    static const struct feed_calls calls = {close_oplog, state_of_oplog, .kept = note_kept};

    (void)store;
    oplog.feed = (struct feed){&calls, listener};
    g_free(oplog.opened_at);
    oplog.opened_at = g_strdup(listener.position ? g_bytes_get_data(listener.position, NULL) : "");
    if (oplog.says_at_once)
        give(keys_of(oplog.says_at_once), "at once", false);
    oplog.is_open = true;
    return &oplog.feed;
}

static struct feed *open_for_member(void *context, const struct store_config *store,
                                    struct feed_listener listener)
{
    (void)context;
    return mongodb_feed_open(store, listener);
}

/* What the steward's thread was asked, and what it said. */
struct view {
    const char *key;
    uint64_t ticket;
    struct record record;
    struct backlog_size backlog;
    uint64_t scans;
    unsigned scans_running;
    int64_t rested;
    bool is_following;
    bool is_idle;
    bool has_flushed;
};

static void fill_view(void *context)
{
    struct view *view = context;
    struct steward *steward = site.steward;

    view->record = catalog_get(steward->catalog, view->key ? view->key : "");
    view->backlog = follower_backlog(steward->follower);
    view->scans = steward->scanner->finished;
    view->scans_running = steward->scanner->running.length;
    view->rested = loop_now() - steward->scanner->rested_since;
    view->is_following = follower_is_following(steward->follower);
    view->is_idle = !follower_is_busy(steward->follower) && !scanner_is_busy(steward->scanner);
    view->has_flushed = follower_has_flushed(steward->follower, view->ticket);
}

static struct view view_of(struct view view)
{
    loop_call(site.steward->loop, fill_view, &view);
    return view;
}

static struct view view(void)
{
    return view_of((struct view){0});
}

static struct record record_of(const char *key)
{
    return view_of((struct view){.key = key}).record;
}

/* For `for (int64_t since = 0; !condition; bide(&since));`. */
static void bide(int64_t *since)
{
    *since = *since ? *since : g_get_monotonic_time();
    assert_true(g_get_monotonic_time() - *since < PATIENCE);
    g_usleep(1000);
}

#define UNTIL(condition) for (int64_t since = 0; !(condition); bide(&since))

static void say_all(GPtrArray *keys, const char *position, bool is_doubted)
{
    give(keys, position, is_doubted);
    UNTIL(oplog.kept == oplog.given);
}

static void say(const char *keys, const char *position)
{
    say_all(keys_of(keys), position, false);
}

static void flush(void *ticket)
{
    *(uint64_t *)ticket = follower_flush(site.steward->follower);
}

static void note_stop(void *context, struct steward *steward)
{
    (void)context, (void)steward;
}

static void start(void)
{
    site.host.database = database_open(site.path, MEMORY, NULL, NULL, NULL);
    site.steward = steward_start(&site.host, &site.store);
    UNTIL(view().is_following);
}

static void stop(void)
{
    steward_stop(site.steward, "stopped");
    steward_free(site.steward);
    database_close(site.host.database);
    assert_false(oplog.is_open);
}

static void restart(void)
{
    stop();
    start();
}

static int set_up(void **membership)
{
    static char *nobody[] = {NULL};

    memset(&oplog, 0, sizeof(oplog));
    memset(&bucket, 0, sizeof(bucket));
    bucket.sizes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    site.path = g_dir_make_tmp("spate-oplog-XXXXXX", NULL);
    site.store = (struct store_config){
        "from",           1, "/bucket", "identity", .accept = nobody, .feed = FEED_MONGODB,
        .feed_url = "one"};
    site.host = (struct steward_host){
        .stopped = note_stop, .listening = &site.listening, .membership = *membership};
    start();
    UNTIL(view().is_idle);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **state)
{
    g_autofree char *path = site.path;

    (void)state;
    stop();
    g_hash_table_unref(bucket.sizes);
    g_free(oplog.opened_at);
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void test_a_restart_keeps_the_backlog_and_the_position_and_does_not_scan(void **state)
{
    (void)state;
    put("a", 1);
    put("b", 2);
    put("unsaid", 3);
    bucket.holds_looks = true;
    say("a b a", "first");
    say("b", "second");
    assert_int_equal(view().backlog.keys, 2);
    assert_int_not_equal(view().backlog.since, 0);
    restart();
    UNTIL(view().is_idle);
    assert_string_equal(oplog.opened_at, "second");
    assert_int_equal(record_of("a").item.fingerprint.size, 1);
    assert_int_equal(record_of("b").item.fingerprint.size, 2);
    assert_int_equal(view().backlog.keys, 0);
    assert_int_equal(view().scans, 0);
}

static void test_an_oplog_that_stays_behind_or_falls_silent_stops_no_look(void **state)
{
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);

    (void)state;
    for (int i = 0; i < 4 * BUNDLE_KEYS_MAX; i++)
        g_ptr_array_add(keys, g_strdup_printf("gone-%d", i));
    oplog.is_behind = true;
    say_all(keys, "first", false);
    for (int64_t since = 0; bucket.looks[LOOKUP_LISTED] + bucket.looks[LOOKUP_TO_READ] == 0;
         bide(&since))
        say("another", "later");
    UNTIL(view().backlog.keys == 0);
}

static void test_what_is_said_while_the_feed_opens_is_kept(void **state)
{
    (void)state;
    put("early", 1);
    oplog.says_at_once = "early";
    restart();
    UNTIL(oplog.kept == 1 && record_of("early").number != 0);
}

static void test_another_feed_gets_no_position_and_a_scan(void **state)
{
    (void)state;
    say("a", "first");
    put("unsaid", 1);
    site.store.feed_url = "another";
    restart();
    assert_string_equal(oplog.opened_at, "");
    UNTIL(record_of("unsaid").number != 0);
}

static void test_a_gap_is_still_owed_after_a_restart(void **state)
{
    (void)state;
    bucket.holds_listings = true;
    oplog.feed.listener.gap(oplog.feed.listener.context, false);
    say("a", "past the gap");
    stop();
    put("unsaid", 1);
    start();
    UNTIL(record_of("unsaid").number != 0 && view().is_idle);
    restart();
    UNTIL(view().is_idle);
    assert_int_equal(view().scans, 0);
}

static void test_the_pause_between_scans_runs_on_through_restarts(void **state)
{
    (void)state;
    site.store.scan_seconds = 1;
    stop();
    g_usleep(SECONDS(site.store.scan_seconds));
    put("unsaid", 1);
    start();

    struct view first = view();

    assert_true(first.rested >= SECONDS(site.store.scan_seconds) || first.scans > 0);
    UNTIL(record_of("unsaid").number != 0);
}

static void await_scan(void *is_served)
{
    uint64_t ticket = follower_await_scan(site.steward->follower);

    *(bool *)is_served = rounds_served(&site.steward->scanner->scans, ticket);
}

static void test_a_waiter_waits_for_the_scan_of_a_gap_and_not_for_a_periodic_one(void **state)
{
    bool is_served;

    (void)state;
    site.store.scan_seconds = 1;
    stop();
    bucket.holds_listings = true;
    start();
    UNTIL(view().scans_running == 1);
    loop_call(site.steward->loop, await_scan, &is_served);
    assert_true(is_served);
    oplog.feed.listener.gap(oplog.feed.listener.context, false);
    say("a", "past the gap");
    loop_call(site.steward->loop, await_scan, &is_served);
    assert_false(is_served);
}

static void test_a_key_that_is_said_during_its_look_gets_another(void **state)
{
    uint64_t ticket;

    (void)state;
    put("a", 1);
    bucket.holds_looks = true;
    say("a", "first");
    UNTIL(bucket.looks[LOOKUP_TO_READ] == 1);
    put("a", 2);
    say("a", "second");
    loop_call(site.steward->loop, flush, &ticket);
    assert_false(view_of((struct view){.ticket = ticket}).has_flushed);
    bucket.holds_looks = false;
    UNTIL(view_of((struct view){.ticket = ticket}).has_flushed);
    assert_int_equal(record_of("a").item.fingerprint.size, 2);
    assert_int_equal(view().backlog.keys, 0);
}

static void test_a_look_that_fails_is_tried_again_and_holds_up_no_other(void **state)
{
    (void)state;
    put("bad", 1);
    put("good", 1);
    bucket.failing_prefix = "bad";
    say("bad", "first");
    say("good", "second");
    UNTIL(record_of("good").number != 0 && bucket.looks[LOOKUP_TO_READ] >= 4);
    assert_int_equal(view().backlog.keys, 1);
    bucket.failing_prefix = NULL;
    UNTIL(view().is_idle);
    assert_int_not_equal(record_of("bad").number, 0);
    assert_int_equal(view().scans, 1);
}

static void test_a_deep_backlog_is_listed_where_its_keys_are_new(void **state)
{
    const unsigned count = 5 * FEED_BATCH_KEYS_MAX;
    GPtrArray *batch = keys_of("known");

    (void)state;
    put("known", 1);
    say("known", "first");
    UNTIL(view().is_idle);
    bucket.holds_looks = true;
    for (unsigned i = 1; i < count; i++) {
        g_ptr_array_add(batch, g_strdup_printf("new/%05u", i));
        put(batch->pdata[batch->len - 1], i);
        if (batch->len == FEED_BATCH_KEYS_MAX) {
            say_all(batch, "later", false);
            batch = keys_of("");
        }
    }
    g_ptr_array_add(batch, g_strdup_printf("new/%05u", count - 1));
    say_all(batch, "doubled", false);
    assert_int_equal(view().backlog.keys, count);
    bucket.holds_looks = false;
    UNTIL(view().is_idle);
    assert_int_equal(bucket.looks[LOOKUP_TO_READ], 2);
    assert_int_equal(bucket.looks[LOOKUP_LISTED], count - 1);
    assert_int_equal(record_of("new/40000").item.fingerprint.size, 40000);
}

static void test_doubted_keys_get_new_versions_even_if_unchanged_or_absent(void **state)
{
    (void)state;
    put("a", 1);
    say("a", "first");
    UNTIL(view().is_idle);

    uint64_t before = record_of("a").number;

    bucket.holds_looks = true;
    say_all(keys_of("a absent"), "doubts", true);
    say("a absent", "plain");
    restart();
    UNTIL(view().is_idle);
    assert_true(record_of("a").number > before);
    assert_int_not_equal(record_of("absent").number, 0);
}

static void take(void *range)
{
    holding_take(site.steward->holding, &(struct lease){*(struct key_range *)range, 1, 1});
}

static void give_up(void *range)
{
    holding_give_up(site.steward->holding, range, false, NULL, NULL);
}

static void test_a_member_follows_and_scans_only_what_it_holds(void **state)
{
    (void)state;
    put("a", 1);
    put("m", 1);
    put("z", 1);
    bucket.holds_listings = true;
    loop_call(site.steward->loop, take, &(struct key_range){"", "b"});
    UNTIL(view().scans_running == 1);
    loop_call(site.steward->loop, take, &(struct key_range){"l", "n"});
    UNTIL(view().scans_running == 2);
    bucket.holds_listings = false;
    UNTIL(view().is_idle);
    assert_int_equal(view().scans, 2);
    assert_int_not_equal(record_of("m").number, 0);
    assert_int_equal(record_of("z").number, 0);

    put("a", 2);
    put("m", 2);
    bucket.holds_looks = true;
    say("a m z", "first");
    assert_int_equal(view().backlog.keys, 2);
    loop_call(site.steward->loop, give_up, &(struct key_range){"l", "n"});
    restart();
    UNTIL(view().is_idle && record_of("m").number == 0);
    assert_int_equal(record_of("a").item.fingerprint.size, 2);
    assert_int_equal(view().scans, 0);
}

static void test_a_failed_key_lies_within_its_surroundings(void **state)
{
    static const char *const cases[][2] = {
        {"photos/2026/a b.jpg", "photos/2026/a b.jpg"},
        {"ünï/../x", "ünï/"},
        {"a//b", "a/"},
        {"a\xff", "a"},
        {"/a", ""},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GArray) keys = key_set_around(cases[i][0]);

        assert_true(key_ranges_have(keys, cases[i][0]));
        assert_string_equal(key_set_range(keys, 0)->low, cases[i][1]);
    }
}

#define WITH_STEWARD(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    static struct lease_term term = {INT64_MAX};
    static struct membership membership = {1, &term, .open_feed = open_for_member};
    const struct CMUnitTest tests[] = {
        WITH_STEWARD(test_a_restart_keeps_the_backlog_and_the_position_and_does_not_scan),
        WITH_STEWARD(test_an_oplog_that_stays_behind_or_falls_silent_stops_no_look),
        WITH_STEWARD(test_what_is_said_while_the_feed_opens_is_kept),
        WITH_STEWARD(test_another_feed_gets_no_position_and_a_scan),
        WITH_STEWARD(test_a_gap_is_still_owed_after_a_restart),
        WITH_STEWARD(test_the_pause_between_scans_runs_on_through_restarts),
        WITH_STEWARD(test_a_waiter_waits_for_the_scan_of_a_gap_and_not_for_a_periodic_one),
        WITH_STEWARD(test_a_key_that_is_said_during_its_look_gets_another),
        WITH_STEWARD(test_a_look_that_fails_is_tried_again_and_holds_up_no_other),
        WITH_STEWARD(test_a_deep_backlog_is_listed_where_its_keys_are_new),
        WITH_STEWARD(test_doubted_keys_get_new_versions_even_if_unchanged_or_absent),
        cmocka_unit_test_prestate_setup_teardown(test_a_member_follows_and_scans_only_what_it_holds,
                                                 set_up, tear_down, &membership),
        cmocka_unit_test(test_a_failed_key_lies_within_its_surroundings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
