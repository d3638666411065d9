#include "controlplane/config/overlap.h"
#include "controlplane/config/validate.h"
#include "controlplane/config/volumes.h"
#include "controlplane/volume/mirror.h"
#include "tests/unit/config/entries.h"

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static struct config *sample(void)
{
    struct config *config = config_new("berlin");
    g_autofree char *key = new_key_word();

    add_peer(config, "tokyo", key);
    add_entry(config, &store_entries, "{'name': 'vm', 'location': 'volume:/v/vm', 'size': 4096}");
    add_entry(config, &store_entries,
              "{'name': 'copy', 'location': 'volume:/v/c', 'accept': ['berlin']}");
    add_entry(config, &store_entries,
              "{'name': 'tree', 'location': '/tree', 'accept': ['berlin']}");
    return config;
}

/* From vm to tokyo:NAME, unless `fields` say otherwise. */
static struct task_config *add_task(struct config *config, const char *name, const char *fields)
{
    g_autofree char *text =
        g_strdup_printf("{'name': '%s', 'source': 'vm', 'targets': ['tokyo:%s']%s%s}", name, name,
                        *fields ? ", " : "", fields);

    return add_entry(config, &task_entries, text);
}

static void assert_judged(const struct config *config, const char *words)
{
    if (words)
        assert_invalid(config, "", words);
    else
        assert_true(config_validate(config, "", NULL));
}

static void judges_stores(void **state)
{
    static const char *const cases[][3] = {
        {"volume:/x", "'size': 281474976710656", NULL},
        {"volume:/x", "'accept': ['a'], 'writable': true", NULL},
        {"volume:/x", "'size': 281474976714752", "at most 256"},
        {"volume:/x", "'size': 1000", "the next is 1024"},
        {"volume:", "'size': 4096", "volume:/PATH"},
        {"volume:/x", "'privileged': true", "--privileged is not for volumes"},
        {"volume:/x", "'feed': 'none'", "--feed is not"},
        {"volume:/x", "'scan_seconds': 1", "--scan is not"},
        {"volume:/x", "'region': 'r'", "--region is not"},
        {"volume:/x", "'accept': ['a'], 'keep_seconds': 86400", "--keep is not"},
        {"/x", "'size': 4096", "--size is for volumes"},
        {"s3://b", "'size': 4096", "--size is for volumes"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(owned_config) config = sample();
        g_autofree char *text =
            g_strdup_printf("{'name': 'x', 'location': '%s', %s}", cases[i][0], cases[i][1]);

        add_entry(config, &store_entries, text);
        assert_judged(config, cases[i][2]);
    }
}

static void judges_a_second_task(void **state)
{
    static const char *const cases[][2] = {
        {"'min_copies': 3, 'limit': '1Gbit', 'compress': 'off'", NULL},
        {"'async': true, 'min_copies': 1", NULL},
        {"'targets': ['copy']", NULL},
        {"'source': 'copy', 'targets': ['tokyo:first']", NULL},
        {"'min_copies': 4", "would have 3"},
        {"'async': true, 'min_copies': 2", "is async"},
        {"'targets': ['copy', 'tokyo:first']", "both copy volume vm to tokyo:first"},
        {"'targets': ['tree']", "store vm is a volume and store tree is none"},
        {"'source': 'tree', 'targets': ['copy']", "store copy is a volume and store tree is none"},
        {"'source': 'tree', 'async': true", "--async is for volumes"},
        {"'source': 'tree', 'min_copies': 1", "--min-copies is for volumes"},
        {"'prefix': 'a'", "--prefix is not"},
        {"'include': ['a']", "--include is not"},
        {"'exclude': ['a']", "--exclude is not"},
        {"'workers': 2", "--workers is not"},
        {"'only': 'live'", "--only is not"},
        {"'compress': 'on'", "--compress on is not"},
        {"'deletes': true", "--deletes is not"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(owned_config) config = sample();

        add_task(config, "first", "");
        add_task(config, "second", cases[i][0]);
        assert_judged(config, cases[i][1]);
    }
}

static void limits_the_targets_of_all_tasks(void **state)
{
    g_autoptr(owned_config) config = sample();

    (void)state;
    for (unsigned i = 0; i <= MIRROR_TARGETS_MAX; i++) {
        g_autofree char *name = g_strdup_printf("t%u", i);

        assert_judged(config, NULL);
        add_task(config, name, i % 2 ? "'async': true" : "");
    }
    assert_judged(config, "at most 16");
}

static void needs_the_copies_of_the_strictest_sync_task(void **state)
{
    g_autoptr(owned_config) config = sample();

    (void)state;
    assert_int_equal(config_min_copies(config, "vm"), 1);
    add_task(config, "far", "'async': true");
    add_task(config, "lax", "'min_copies': 1");
    assert_int_equal(config_min_copies(config, "vm"), 1);

    struct task_config *strict = add_task(config, "strict", "'paused': true");
    assert_int_equal(config_min_copies(config, "vm"), 2);
    strict->min_copies = 3;
    assert_int_equal(config_min_copies(config, "vm"), 3);
    assert_int_equal(config_min_copies(config, "copy"), 1);
    strict->min_copies = 4;
    assert_judged(config, "would have 3");
}

static void says_when_writes_will_wait(void **state)
{
    static const struct {
        const char *existing; /* the fields of task "a", or NULL */
        const char *name;
        const char *fields;
        const char *words;
    } cases[] = {
        {NULL, "b", "", "`spate task set b --min-copies 1`, and raise"},
        {NULL, "b", "'min_copies': 1", NULL},
        {NULL, "b", "'async': true", NULL},
        {NULL, "b", "'source': 'tree'", NULL},
        {NULL, "b", "'source': 'copy'", "dormant"},
        {"", "b", "", NULL},
        {"", "b", "'min_copies': 3", "set b --min-copies 2"},
        {"'async': true", "b", "", "catch up"},
        {"", "a", "'limit': '1Gbit'", NULL},
        {"", "a", "'targets': ['copy']", "catch up"},
        {"", "a", "'paused': true", "paused"},
        {"", "b", "'paused': true", NULL},
        {"'min_copies': 3", "b", "'paused': true", "set a --min-copies 2"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(owned_config) config = sample();
        g_autoptr(owned_config) scratch = sample();

        if (cases[i].existing)
            add_task(config, "a", cases[i].existing);

        g_autofree char *notice =
            config_task_notice(add_task(scratch, cases[i].name, cases[i].fields), config);
        if (cases[i].words ? !notice || !strstr(notice, cases[i].words) : notice != NULL)
            fail_msg("case %zu gave: %s", i, notice ? notice : "nothing");
    }
}

static void keeps_images_and_records_apart(void **state)
{
    static const struct {
        const char *location;
        bool is_apart;
    } cases[] = {
        {"volume:/v/vm2", true},       {"volume:/tree.raw", true},
        {"s3://v/vm", true},           {"volume:/v/vm", false},
        {"volume:/v/vm.spate", false}, {"volume:/tree/x", false},
        {"/v/vm.spate/x", false},      {"volume:/home/x", false},
        {"volume:/home", false},       {"/v", false},
    };
    g_autoptr(owned_places) places = places_parse("");
    g_autoptr(owned_config) config = sample();

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text =
            g_strdup_printf("{'name': 'x', 'location': '%s'}", cases[i].location);
        struct store_config *store = add_entry(config, &store_entries, text);
        g_autoptr(GHashTable) overlaps = config_find_overlaps(config, places);

        if (cases[i].is_apart != (config_check_apart_from_stores(store, overlaps, NULL) &&
                                  config_check_apart_from_home(store, "/home", NULL)))
            fail_msg("misjudged %s", cases[i].location);
        g_ptr_array_remove(config->stores, store);
    }
    assert_false(config_check_apart_from_home(config->stores->pdata[0], "/v/vm.spate", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(judges_stores),
        cmocka_unit_test(judges_a_second_task),
        cmocka_unit_test(limits_the_targets_of_all_tasks),
        cmocka_unit_test(needs_the_copies_of_the_strictest_sync_task),
        cmocka_unit_test(says_when_writes_will_wait),
        cmocka_unit_test(keeps_images_and_records_apart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
