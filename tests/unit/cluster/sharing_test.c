#include "controlplane/cluster/leases/range_map.h"
#include "controlplane/cluster/leases/sharing.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    MEMBERS_MAX = 300,
    STEP_MS = 200,
};

/* Members that all plan from the same reports, and whose moves take effect at once. */
struct site {
    size_t count;
    GArray *shares[MEMBERS_MAX];
    struct pace paces[MEMBERS_MAX];
    int64_t now_ms;
    uint64_t rate; /* keys that a member sends in a step */
    uint64_t moved_keys;
    unsigned moves;
};

static int make_site(void **state)
{
    struct site *site = *state = g_new0(struct site, 1);

    for (size_t i = 0; i < MEMBERS_MAX; i++)
        site->shares[i] = g_array_new(false, false, sizeof(struct share));
    return 0;
}

static int free_site(void **state)
{
    for (size_t i = 0; i < MEMBERS_MAX; i++)
        g_array_unref(((struct site *)*state)->shares[i]);
    g_free(*state);
    return 0;
}

static struct share *share_of(const struct site *site, size_t member, size_t index)
{
    return &g_array_index(site->shares[member], struct share, index);
}

static struct share *hold(struct site *site, size_t member, uint64_t keys, uint64_t pending)
{
    struct share share = {.load = {.keys = keys, .pending_keys = pending}};

    site->count = MAX(site->count, member + 1);
    g_array_append_val(site->shares[member], share);
    return share_of(site, member, site->shares[member]->len - 1);
}

static struct range_load total_of(const struct site *site, size_t member)
{
    struct range_load total = {0};

    for (guint i = 0; i < site->shares[member]->len; i++) {
        total.keys += share_of(site, member, i)->load.keys;
        total.pending_keys += share_of(site, member, i)->load.pending_keys;
    }
    return total;
}

static size_t count_ranges(const struct site *site)
{
    size_t count = 0;

    for (size_t i = 0; i < site->count; i++)
        count += site->shares[i]->len;
    return count;
}

/* The pending keys are the last of a range. A taker has to go through all that it gets. */
static void apply(struct site *site, size_t member, const struct shift *shift)
{
    struct range_load *load = &share_of(site, member, shift->share)->load;
    bool is_work = shift->measure == MEASURE_WORK && !load->is_listing;
    uint64_t keys = load->keys;

    if (shift->kind == SHIFT_MERGE) {
        load->keys += share_of(site, member, shift->share + 1)->load.keys;
        g_array_remove_index(site->shares[member], (guint)shift->share + 1);
        share_of(site, member, shift->share)->touches_next = false;
        return;
    }
    if (shift->kind == SHIFT_CUT)
        keys = (uint64_t)((double)(is_work ? load->pending_keys : keys) * (1 - shift->kept));

    uint64_t pending = MIN(keys, load->pending_keys);

    load->keys -= keys;
    load->pending_keys -= pending;
    if (!shift->heir) {
        bool is_pinned = share_of(site, member, shift->share)->is_pinned;

        hold(site, member, keys, pending)->is_pinned = is_pinned;
        return;
    }
    hold(site, shift->heir - 1, keys, keys)->is_pinned = shift->measure == MEASURE_KEYS;
    site->paces[member] = site->paces[shift->heir - 1] = (struct pace){0};
    site->moved_keys += keys;
    site->moves++;
}

static void work(struct site *site, size_t member)
{
    uint64_t left = site->rate;

    for (guint i = site->shares[member]->len; i-- > 0;) {
        struct share *share = share_of(site, member, i);
        uint64_t sent = MIN(left, share->load.pending_keys);

        left -= sent;
        share->load.pending_keys -= sent;
        share->is_pinned &= share->load.pending_keys > 0;
        if (share->load.keys == 0)
            g_array_remove_index(site->shares[member], i);
    }
}

static void step(struct site *site)
{
    struct sharer reports[MEMBERS_MAX];
    struct sharer seen[MEMBERS_MAX];
    GArray *plans[MEMBERS_MAX];
    size_t count = site->count;
    size_t ranges = count_ranges(site);

    site->now_ms += STEP_MS;
    for (size_t i = 0; i < count; i++) {
        work(site, i);
        reports[i] = sharing_observe(&site->paces[i], (void *)site->shares[i]->data,
                                     site->shares[i]->len, site->now_ms);
        reports[i].member = i + 1;
    }
    for (size_t i = 0; i < count; i++) {
        memcpy(seen, reports, count * sizeof(seen[0]));
        seen[0] = reports[i];
        seen[i] = reports[0];
        plans[i] =
            sharing_plan(&(struct situation){(void *)site->shares[i]->data, site->shares[i]->len,
                                             &site->paces[i], seen, count, ranges});
    }
    for (size_t i = 0; i < count; i++) {
        for (guint k = 0; k < plans[i]->len; k++)
            apply(site, i, &g_array_index(plans[i], struct shift, k));
        g_array_unref(plans[i]);
    }
}

static void run(struct site *site, int seconds)
{
    for (int i = 0; i < seconds * 1000 / STEP_MS; i++)
        step(site);
}

static void assert_in_sync(const struct site *site)
{
    for (size_t i = 0; i < site->count; i++)
        assert_int_equal(total_of(site, i).pending_keys, 0);
}

static void idle_members_get_equal_parts_of_pending_history_at_once(void **state)
{
    struct site *site = *state;

    hold(site, 0, 8000, 8000);
    site->count = 4;
    site->rate = 20;
    run(site, 1);
    for (size_t i = 0; i < 4; i++)
        assert_in_range(total_of(site, i).pending_keys, 1900, 2000);
    run(site, 20);
    assert_in_sync(site);
    run(site, 60);
    assert_int_equal(site->moves, 3);
}

static void whole_ranges_go_first(void **state)
{
    struct site *site = *state;

    for (int i = 0; i < 4; i++)
        hold(site, 0, 2000, 2000);
    site->count = 2;
    run(site, 1);
    assert_int_equal(site->shares[0]->len, 2);
    assert_int_equal(site->shares[1]->len, 2);
}

static void two_busy_members_do_not_give_to_the_same_idle_one(void **state)
{
    struct site *site = *state;

    hold(site, 0, 8000, 8000);
    hold(site, 1, 6000, 6000);
    site->count = 4;
    run(site, 1);
    assert_int_equal(total_of(site, 2).keys, 4000);
    assert_int_equal(total_of(site, 3).keys, 3000);
}

static void a_listing_is_shared_once_it_proves_long(void **state)
{
    struct site *site = *state;
    struct share *share = hold(site, 0, 999, 0);

    share->load.is_listing = true;
    site->count = 2;
    run(site, 10);
    assert_int_equal(site->moves, 0);
    share->load.keys++;
    step(site);
    assert_int_equal(total_of(site, 1).keys, 500);
}

static void crumbs_stay_even_if_they_are_stuck(void **state)
{
    struct site *site = *state;

    hold(site, 0, 5000, 20);
    site->count = 2;
    run(site, 60);
    assert_int_equal(site->moves, 0);
}

static void work_that_is_soon_done_stays(void **state)
{
    struct site *site = *state;

    hold(site, 0, 5000, 5000);
    hold(site, 1, 5000, 0);
    site->rate = 600;
    run(site, 60);
    assert_int_equal(site->moves, 0);
}

static void a_range_that_has_mostly_been_sent_is_not_worth_moving(void **state)
{
    struct range_load load = {.keys = 1000000, .pending_keys = 1000, .pending_bytes = 4096000};

    (void)state;
    assert_false(sharing_is_worth_moving(&load));
    load.pending_bytes = 1L << 40;
    assert_true(sharing_is_worth_moving(&load));
}

static void a_member_that_joins_gets_a_share_in_sync_and_keeps_it(void **state)
{
    struct site *site = *state;

    hold(site, 0, 1000000, 0);
    site->rate = 1000;
    run(site, 10);
    assert_in_range(site->shares[0]->len, 4, 8);
    site->count = 2;
    run(site, 600);
    assert_in_sync(site);
    assert_in_range(total_of(site, 1).keys, 480000, 520000);
    assert_int_equal(site->moved_keys, total_of(site, 1).keys);
}

static void shares_that_are_about_even_stay(void **state)
{
    struct site *site = *state;

    hold(site, 0, 4000, 0);
    hold(site, 1, 2000, 0);
    hold(site, 2, 2000, 0);
    run(site, 60);
    assert_int_equal(site->moves, 0);
}

static void small_neighbours_merge_at_the_cost_of_a_scan_only_in_a_crowd(void **state)
{
    struct site *site = *state;

    for (int i = 0; i < 8; i++)
        hold(site, 0, 10, 0)->touches_next = i % 2 == 0;
    share_of(site, 0, 0)->is_like_next = true;
    run(site, 10);
    assert_int_equal(count_ranges(site), 7);
    while (count_ranges(site) < 34)
        hold(site, 0, 10, 0);
    run(site, 10);
    assert_int_equal(count_ranges(site), 32);
}

static void hundreds_of_members_share_a_hundred_billion_keys_and_come_to_rest(void **state)
{
    const uint64_t keys = 100000000000;
    struct site *site = *state;

    hold(site, 0, keys, keys);
    site->count = MEMBERS_MAX;
    site->rate = keys / MEMBERS_MAX / 100;
    run(site, 23); /* of which a perfect division needs 20 */
    assert_in_sync(site);
    run(site, 10);
    assert_in_range(site->moved_keys, 0, keys + keys / 10);
    assert_in_range(count_ranges(site), 4 * MEMBERS_MAX, RANGES_MAX);

    unsigned moves = site->moves;

    run(site, 10);
    assert_int_equal(site->moves, moves);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, make_site, free_site)
    const struct CMUnitTest tests[] = {
        TEST(idle_members_get_equal_parts_of_pending_history_at_once),
        TEST(whole_ranges_go_first),
        TEST(two_busy_members_do_not_give_to_the_same_idle_one),
        TEST(a_listing_is_shared_once_it_proves_long),
        TEST(crumbs_stay_even_if_they_are_stuck),
        TEST(work_that_is_soon_done_stays),
        TEST(a_range_that_has_mostly_been_sent_is_not_worth_moving),
        TEST(a_member_that_joins_gets_a_share_in_sync_and_keeps_it),
        TEST(shares_that_are_about_even_stay),
        TEST(small_neighbours_merge_at_the_cost_of_a_scan_only_in_a_crowd),
        TEST(hundreds_of_members_share_a_hundred_billion_keys_and_come_to_rest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
