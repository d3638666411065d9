#include "controlplane/config/validate.h"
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
    add_entry(config, &store_entries, "{'name': 'src', 'location': '/src'}");
    add_entry(config, &store_entries, "{'name': 'other', 'location': '/other'}");
    add_entry(config, &store_entries,
              "{'name': 'copy', 'location': '/copy', 'accept': ['berlin']}");
    add_entry(config, &store_entries,
              "{'name': 'far', 'location': '/far', 'accept': ['no-peer-yet']}");
    add_entry(config, &task_entries,
              "{'name': 'dr', 'source': 'src', 'targets': ['copy', 'tokyo:x']}");
    return config;
}

static void refuses_wrong_stores_and_tasks(void **state)
{
    static const struct {
        const struct entry_kind *kind;
        const char *entry;
        const char *words;
    } cases[] = {
        {&store_entries, "{'name': 'src', 'location': '/x'}", "already a store"},
        {&store_entries, "{'name': 'a:b', 'location': '/x'}", "cannot name a store"},
        {&store_entries, "{'name': '-a', 'location': '/x'}", "cannot name a store"},
        {&store_entries, "{'name': '', 'location': '/x'}", "cannot name a store"},
        {&store_entries, "{'name': 'a', 'location': 'x'}", "absolute"},
        {&store_entries, "{'name': 'a', 'location': 'gs://b'}", "--endpoint"},
        {&store_entries, "{'name': 'a', 'location': 'volume:x'}", "volume:/PATH"},
        {&store_entries, "{'name': 'a', 'location': '/x', 'accept': ['a,b']}", "name a site"},
        {&store_entries, "{'name': 'a', 'location': '/x', 'accept': ['a', 'a']}", "twice"},
        {&task_entries, "{'name': 't', 'source': 'no', 'targets': ['copy']}", "no store"},
        {&task_entries, "{'name': 't', 'source': 'src', 'targets': []}", "from 1 to"},
        {&task_entries, "{'name': 't', 'source': 'src', 'targets': ['no']}", "no store"},
        {&task_entries, "{'name': 't', 'source': 'src', 'targets': ['no:x']}", "no peer"},
        {&task_entries, "{'name': 't', 'source': 'src', 'targets': ['tokyo']}", "tokyo:STORE"},
        {&task_entries, "{'name': 't', 'source': 'src', 'targets': ['tokyo:/x']}", "name a store"},
        {&task_entries, "{'name': 't', 'source': 'src', 'targets': ['berlin:copy']}", "this site"},
        {&task_entries, "{'name': 't', 'source': 'copy', 'targets': ['copy']}", "both source"},
        {&task_entries, "{'name': 't', 'source': 'src', 'targets': ['copy', 'copy']}", "twice"},
        {&task_entries, "{'name': 't', 'source': 'src', 'targets': ['other']}", "is a source"},
        {&task_entries, "{'name': 't', 'source': 'src', 'targets': ['far']}", "--accept berlin"},
        {&task_entries, "{'name': 't', 'prefix': 'a/../..'}", "has .."},
        {&task_entries, "{'name': 't', 'workers': 4294967297}", "256 workers"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(owned_config) config = sample();

        assert_true(config_validate(config, "", NULL));
        add_entry(config, cases[i].kind, cases[i].entry);
        assert_invalid(config, "", cases[i].words);
    }
}

static void judges_scans_and_history(void **state)
{
    static const char *const cases[][3] = {
        {"", "'feed': 'none', 'scan_seconds': 1", NULL},
        {"", "'scan_seconds': 315360001", "at most 3650d"},
        {"", "'keep_seconds': 3600", "is a source"},
        {"", "'keep_every_seconds': 1", "is a source"},
        {"'a'", "'feed': 'inotify'", "is a replica"},
        {"'a'", "'scan_seconds': 1", NULL},
        {"'a'", "'scan_seconds': 315360001", "at most 3650d"},
        {"", "'writable': true", "--writable needs --accept"},
        {"'a'", "'writable': true, 'feed': 'none', 'scan_seconds': 1, 'keep_seconds': 3600", NULL},
        {"'a'", "'keep_seconds': 3600", NULL},
        {"'a'", "'keep_seconds': 3599", "every 1h, but only for 59m59s"},
        {"'a'", "'keep_every_seconds': 1", "needs --keep"},
        {"'a'", "'keep_seconds': 100000, 'keep_every_seconds': 1", NULL},
        {"'a'", "'keep_seconds': 100001, 'keep_every_seconds': 1", "at least 2s"},
        {"'a'", "'keep_seconds': 315360000", NULL},
        {"'a'", "'keep_seconds': 9223372036854775807", "at most 3650d"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(owned_config) config = config_new("berlin");
        g_autofree char *text = g_strdup_printf(
            "{'name': 'a', 'location': '/x', 'accept': [%s], %s}", cases[i][0], cases[i][1]);

        add_entry(config, &store_entries, text);
        if (cases[i][2])
            assert_invalid(config, "", cases[i][2]);
        else
            assert_true(config_validate(config, "", NULL));
    }
}

static void allows_rings_and_a_task_each_way(void **state)
{
    g_autoptr(owned_config) config = sample();

    (void)state;
    add_entry(config, &store_entries,
              "{'name': 'a', 'location': '/a', 'accept': ['berlin'], 'writable': true}");
    add_entry(config, &store_entries,
              "{'name': 'b', 'location': '/b', 'accept': ['berlin'], 'writable': true}");
    add_entry(config, &task_entries, "{'name': 'ab', 'source': 'a', 'targets': ['b']}");
    add_entry(config, &task_entries, "{'name': 'ba', 'source': 'b', 'targets': ['a', 'copy']}");
    add_entry(config, &task_entries, "{'name': 'ring', 'source': 'copy', 'targets': ['a']}");
    assert_true(config_validate(config, "", NULL));
    add_entry(config, &task_entries, "{'name': 'aa', 'source': 'a', 'targets': ['b', 'a']}");
    assert_invalid(config, "", "both source and target");
}

static void refuses_wrong_peers(void **state)
{
    g_autofree char *own = new_key_word();
    g_autofree char *fresh = new_key_word();
    g_autoptr(owned_config) config = sample();
    const struct peer_config *tokyo = config_find(config->peers, "tokyo");
    const char *const cases[][3] = {
        {"berlin", fresh, "own name"},
        {"tokyo", fresh, "already a peer"},
        {"lima", own, "own key"},
        {"lima", tokyo->key, "same key"},
        {"lima", "nonsense", "cannot use that key"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(owned_config) copy = config_copy(config);

        add_peer(copy, cases[i][0], cases[i][1]);
        assert_invalid(copy, own, cases[i][2]);
    }
}

static void keeps_what_a_task_uses(void **state)
{
    g_autoptr(owned_config) config = sample();

    (void)state;
    assert_false(config_check_removal(&peer_entries, config, "tokyo", NULL));
    assert_false(config_check_removal(&store_entries, config, "src", NULL));
    assert_false(config_check_removal(&store_entries, config, "copy", NULL));
    assert_true(config_check_removal(&store_entries, config, "x", NULL));
    assert_true(config_check_removal(&peer_entries, config, "tok", NULL));
    assert_true(config_check_removal(&task_entries, config, "dr", NULL));
}

static void repeat_pattern(GStrv *list, const char *pattern, size_t count)
{
    g_strfreev(*list);
    *list = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++)
        (*list)[i] = g_strdup(pattern);
}

static void holds_to_its_limits(void **state)
{
    g_autoptr(owned_config) config = sample();
    struct task_config *task = config_find(config->tasks, "dr");
    g_autofree char *name = g_strnfill(CONFIG_NAME_MAX + 1, 'a');

    (void)state;
    assert_false(config_check_name("peer", name, NULL));
    assert_true(config_check_name("peer", name + 1, NULL));
    repeat_pattern(&task->exclude, "a", CONFIG_PATTERNS_MAX + 1);
    assert_invalid(config, "", "at most 100000 patterns");
    repeat_pattern(&task->exclude, "a*", CONFIG_WILDCARD_BYTES_MAX / 2 + 1);
    assert_invalid(config, "", "with wildcards");
    repeat_pattern(&task->exclude, "a*", CONFIG_WILDCARD_BYTES_MAX / 2);
    assert_true(config_validate(config, "", NULL));
    while (config->stores->len <= CONFIG_STORES_MAX)
        add_entry(config, &store_entries, "{'name': 'a'}");
    assert_invalid(config, "", "at most 256 stores");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_wrong_stores_and_tasks),
        cmocka_unit_test(judges_scans_and_history),
        cmocka_unit_test(allows_rings_and_a_task_each_way),
        cmocka_unit_test(refuses_wrong_peers),
        cmocka_unit_test(keeps_what_a_task_uses),
        cmocka_unit_test(holds_to_its_limits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
