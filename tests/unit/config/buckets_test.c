#include "controlplane/config/buckets.h"
#include "controlplane/config/overlap.h"
#include "controlplane/config/paths.h"

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void refuses_what_is_wrong_and_repeats_no_secret(void **state)
{
    static const struct {
        struct store_config store;
        const char *words;
    } cases[] = {
        {{.location = "s3://"}, "names no bucket"},
        {{.location = "s3:///a"}, "names no bucket"},
        {{.location = "s3://me:SECRET@b"}, "password"},
        {{.location = "s3://me:SECRET/SECRET@b/a"}, "password"},
        {{.location = "s3://b/a?secret_key=SECRET"}, "query"},
        {{.location = "s3://host:9000/b"}, "--endpoint"},
        {{.location = "s3://b", .access.endpoint = "https://me:SECRET@host"}, "password"},
        {{.location = "s3://b", .access.endpoint = "https://host/?key=SECRET"}, "query"},
        {{.location = "s3://b", .access.endpoint = "host:9000"}, "https://HOST"},
        {{.location = "s3://b", .access.endpoint = "file:///SECRET"}, "https://HOST"},
        {{.location = "s3://b", .access.endpoint = "http://"}, "https://HOST"},
        {{.location = "s3://b", .access.region = "a\r\nb"}, "--region"},
        {{.location = "s3://b", .access.profile = ""}, "--profile"},
        {{.location = "s3://b", .access.ca_file = "ca.pem"}, "--ca"},
        {{.location = "s3://b", .keep_seconds = 1}, "--keep is"},
        {{.location = "s3://b", .keep_every_seconds = 1}, "--keep-every is"},
        {{.location = "s3://b", .privileged = true}, "--privileged is"},
        {{.location = "s3://b", .feed = FEED_INOTIFY}, "--feed inotify is"},
        {{.location = "s3://b", .token = ""}, "token"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct store_config store = cases[i].store;
        g_autoptr(GError) error = NULL;

        store.name = "s";
        assert_false(config_check_bucket(&store, &error));
        assert_non_null(strstr(error->message, cases[i].words));
        assert_null(strstr(error->message, "SECRET"));
    }
    assert_true(config_check_bucket(
        &(struct store_config){.location = "s3://b/day=1/me@home?", .access = {"HTTP://[::1]:9/"}},
        NULL));
}

static void knows_which_folders_overlap(void **state)
{
    static const struct {
        char *locations[2];
        char *endpoints[2];
        bool overlap;
    } cases[] = {
        {{"s3://b", "S3://b/"}, {NULL, NULL}, true},
        {{"s3://b", "s3://b/a"}, {NULL, NULL}, true},
        {{"s3://b/a/", "s3://b/a/c"}, {NULL, NULL}, true},
        {{"s3://b/a", "s3://b/ab"}, {NULL, NULL}, false},
        {{"s3://b", "s3://bb"}, {NULL, NULL}, false},
        {{"s3://b", "/b"}, {NULL, NULL}, false},
        {{"s3://b", "s3://b"}, {"https://HOST:443/", "http://host"}, true},
        {{"s3://b", "s3://b"}, {"http://localhost:1", "http://127.0.0.1:1"}, true},
        {{"s3://big", "s3://big"}, {"https://big.s3.example.net", "https://s3.example.net"}, true},
        {{"s3://big", "s3://big"},
         {"https://s3.amazonaws.com", "https://s3.us-east-1.amazonaws.com"},
         true},
        {{"s3://b", "s3://b"}, {"http://host:1", "http://host:2"}, false},
        {{"s3://b", "s3://b"}, {"http://host", NULL}, false},
    };
    g_autoptr(owned_places) places = places_parse("");

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct store_config stores[2];

        for (size_t k = 0; k < 2; k++)
            stores[k] = (struct store_config){.id = k,
                                              .location = cases[i].locations[k],
                                              .access.endpoint = cases[i].endpoints[k]};
        assert_int_equal(config_buckets_overlap(&stores[0], &stores[1]), cases[i].overlap);
        assert_int_equal(config_buckets_overlap(&stores[1], &stores[0]), cases[i].overlap);

        g_autoptr(GPtrArray) both = g_ptr_array_new();
        g_ptr_array_add(both, &stores[0]);
        g_ptr_array_add(both, &stores[1]);

        g_autoptr(GHashTable) overlaps =
            config_find_overlaps(&(struct config){.stores = both}, places);
        assert_int_equal(g_hash_table_size(overlaps), 2 * cases[i].overlap);
    }
}

static void takes_a_key_as_it_is_written(void **state)
{
    static const char *const cases[][2] = {
        {"a//b/", "a//b/"}, {"/a", "/a"}, {"../a", "../a"}, {"s3://b/p//a", "/a"}};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *key =
            config_key_of(&(struct store_config){.location = "s3://b/p"}, cases[i][0], NULL);

        assert_string_equal(key, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_what_is_wrong_and_repeats_no_secret),
        cmocka_unit_test(knows_which_folders_overlap),
        cmocka_unit_test(takes_a_key_as_it_is_written),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
