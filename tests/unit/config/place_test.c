#include "controlplane/config/entry.h"
#include "controlplane/config/overlap.h"
#include "controlplane/config/place.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static const char mountinfo[] = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
                                "2 1 8:2 / /data rw - ext4 /dev/sda2 rw\n"
                                "3 1 8:2 /media/old\\040films /mnt/films rw - ext4 /dev/sda2 rw\n"
                                "4 1 8:2 /shared /one/deep/in rw - ext4 /dev/sda2 rw\n"
                                "5 1 8:2 /shared/part /two/in rw - ext4 /dev/sda2 rw\n"
                                "6 1 8:3 / /other rw - ext4 /dev/sda3 rw\n";

/* How many of two stores are found to overlap another. */
static unsigned count_overlapping(const struct places *places, const char *one, const char *other)
{
    g_autoptr(owned_config) config = config_new("berlin");

    for (unsigned i = 0; i < 2; i++) {
        struct store_config *store = entry_new(&store_entries);

        g_free(store->location);
        store->location = g_strdup(i == 0 ? one : other);
        g_ptr_array_add(config->stores, store);
    }

    g_autoptr(GHashTable) overlaps = config_find_overlaps(config, places);
    return g_hash_table_size(overlaps);
}

static void finds_overlaps_through_mounts(void **state)
{
    static const struct {
        const char *one;
        const char *other;
        bool overlap;
    } cases[] = {
        {"/a", "/a", true},
        {"/a", "/a/b", true},
        {"/", "/data/x", true},
        {"/a", "/ab", false},
        {"/data/media", "/mnt/films", true},
        {"/data/media", "/mnt", true},
        {"/data/media/old films/a", "/mnt/films/a/b", true},
        {"/data/media/old films/a", "/mnt/films/b", false},
        {"/data/media/new", "/mnt/films", false},
        {"/one", "/two", true},
        {"/other/media", "/data/media", false},
        {"/media", "/data/media", false},
    };
    g_autoptr(owned_places) places = places_parse(mountinfo);

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        if (places_overlap(places, cases[i].one, cases[i].other) != cases[i].overlap ||
            places_overlap(places, cases[i].other, cases[i].one) != cases[i].overlap ||
            count_overlapping(places, cases[i].one, cases[i].other) != 2U * cases[i].overlap)
            fail_msg("misjudged %s and %s", cases[i].one, cases[i].other);
    assert_true(places_hold(places, "/data/media", "/mnt/films/home"));
    assert_false(places_hold(places, "/mnt/films/home", "/data/media"));
}

static void resolves_a_path_that_is_not_there_yet(void **state)
{
    g_autofree char *process = place_resolve("/proc/self", NULL);
    g_autofree char *expected = g_strconcat(process, "/new/deep", NULL);
    g_autofree char *resolved = place_resolve("/proc//self/fd/../new/./deep/", NULL);
    g_autofree char *top = place_resolve("/no such directory", NULL);

    (void)state;
    assert_string_not_equal(process, "/proc/self");
    assert_string_equal(resolved, expected);
    assert_string_equal(top, "/no such directory");
    assert_null(place_resolve("/proc/self/new/../fd", NULL));
    assert_null(place_resolve("/proc/self/status/beneath", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_overlaps_through_mounts),
        cmocka_unit_test(resolves_a_path_that_is_not_there_yet),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
