#include "controlplane/cluster/leases/range_map.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    ANN = 11,
    BOB = 22,
    SEAT = 5,
};

/* Ann holds "" to "g", "g" to "p", and "p" to the end. */
static int make_map(void **state)
{
    struct range_map *map = range_map_new(7);

    range_map_claim(map, range_map_at(map, 0), ANN, SEAT, 100);
    *state = map;
    return !(range_map_split(map, 0, "p") && range_map_split(map, 0, "g"));
}

static int free_map(void **state)
{
    range_map_free(*state);
    return 0;
}

static void assert_keys(const struct range_map *map, guint index, char *low, char *high)
{
    assert_true(
        key_range_equal(&range_map_at(map, index)->lease.keys, &(struct key_range){low, high}));
}

static void a_map_comes_back_as_it_was_stored(void **state)
{
    range_map_at(*state, 1)->heir = BOB;
    range_map_at(*state, 1)->in_sync_at = 8;
    ((struct range_map *)*state)->holds_deletes = true;

    g_autoptr(GBytes) value = range_map_encode(*state);
    struct range_map *map = range_map_decode(value, NULL);
    const struct range *middle = range_map_at(map, 1);

    assert_keys(map, 0, "", "g");
    assert_keys(map, 1, "g", "p");
    assert_keys(map, 2, "p", NULL);
    assert_ptr_equal(range_map_find(map, 3), middle);
    assert_true(middle->holder == ANN && middle->seat == SEAT && middle->heir == BOB);
    assert_true(middle->lease.epoch == 100 && middle->lease.since == 100);
    assert_true(middle->in_sync_at == 8 && map->seeded_at == 7 && map->last_epoch == 100);
    assert_true(map->holds_deletes);
    range_map_free(map);
}

static void assert_refused(const void *data, size_t length, const char *words)
{
    g_autoptr(GBytes) value = g_bytes_new(data, length);
    g_autoptr(GError) error = NULL;

    assert_null(range_map_decode(value, &error));
    assert_non_null(strstr(error->message, words));
}

static void a_map_that_is_cut_off_disordered_or_newer_is_refused(void **state)
{
    size_t length;
    g_autofree char *data = g_bytes_unref_to_data(range_map_encode(*state), &length);

    for (size_t i = 0; i < length; i++)
        assert_refused(data, i, "damaged");
    *(char *)memchr(data, 'g', length) = 'p';
    assert_refused(data, length, "damaged");
    data[0]++;
    assert_refused(data, length, "upgrade");
}

static void only_the_last_holder_keeps_its_since(void **state)
{
    struct range *range = range_map_at(*state, 1);

    range_map_claim(*state, range, ANN, SEAT + 1, 200);
    assert_true(range->lease.epoch == 200 && range->lease.since == 100);
    range_map_claim(*state, range, BOB, SEAT + 2, 300);
    assert_int_equal(range->lease.since, 300);
    range_map_claim(*state, range, ANN, SEAT + 1, 400);
    assert_int_equal(range->lease.since, 400);
}

static void a_merge_of_unlike_leases_begins_anew(void **state)
{
    range_map_claim(*state, range_map_at(*state, 2), BOB, SEAT + 1, 200);
    range_map_claim(*state, range_map_at(*state, 2), ANN, SEAT, 300);
    range_map_merge(*state, 0, 301);
    assert_keys(*state, 0, "", "p");
    assert_int_equal(range_map_at(*state, 0)->lease.since, 100);
    range_map_merge(*state, 0, 301);
    assert_keys(*state, 0, "", NULL);
    assert_int_equal(range_map_at(*state, 0)->lease.since, 301);
    assert_int_equal(((struct range_map *)*state)->last_epoch, 301);
}

static void a_bound_must_be_text_strictly_inside(void **state)
{
    const char *bounds[] = {"", "a", "g", "p", "z", "h\xff"};

    for (size_t i = 0; i < G_N_ELEMENTS(bounds); i++)
        assert_false(range_map_split(*state, 1, bounds[i]));
}

static void fill(struct range_map *map, int width)
{
    for (bool has_room = true; has_room;) {
        g_autofree char *bound = g_strdup_printf("q%0*u", width, map->ranges->len);

        has_room = range_map_split(map, map->ranges->len - 1, bound);
    }
}

static void a_map_stays_within_its_bounds(void **state)
{
    struct range_map *wide = range_map_copy(*state);

    fill(*state, 8);
    assert_int_equal(((struct range_map *)*state)->ranges->len, RANGES_MAX);
    fill(wide, 1000);

    g_autoptr(GBytes) value = range_map_encode(wide);

    assert_in_range(g_bytes_get_size(value), RANGE_MAP_BYTES_MAX / 2, RANGE_MAP_BYTES_MAX);
    range_map_free(wide);
}

static void a_digest_changes_with_the_keys_but_not_with_a_split(void **state)
{
    uint64_t of_ann = range_map_digest(*state, ANN);
    uint64_t of_bob = range_map_digest(*state, BOB);

    assert_true(range_map_split(*state, 2, "x"));
    assert_int_equal(range_map_digest(*state, ANN), of_ann);
    range_map_at(*state, 3)->heir = BOB;
    assert_int_not_equal(range_map_digest(*state, ANN), of_ann);
    assert_int_not_equal(range_map_digest(*state, BOB), of_bob);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, make_map, free_map)
    const struct CMUnitTest tests[] = {
        TEST(a_map_comes_back_as_it_was_stored),
        TEST(a_map_that_is_cut_off_disordered_or_newer_is_refused),
        TEST(only_the_last_holder_keeps_its_since),
        TEST(a_merge_of_unlike_leases_begins_anew),
        TEST(a_bound_must_be_text_strictly_inside),
        TEST(a_map_stays_within_its_bounds),
        TEST(a_digest_changes_with_the_keys_but_not_with_a_split),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
