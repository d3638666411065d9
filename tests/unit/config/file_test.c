#include "controlplane/config/entry.h"
#include "controlplane/config/file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

struct fixture {
    char *home;
    char *file;
    char *draft;
};

static int set_up(void **context)
{
    struct fixture *fixture = g_new(struct fixture, 1);

    fixture->home = g_dir_make_tmp("spate-config-XXXXXX", NULL);
    fixture->file = g_build_filename(fixture->home, "config.json", NULL);
    fixture->draft = g_strconcat(fixture->file, ".new", NULL);
    *context = fixture;
    return 0;
}

static int tear_down(void **context)
{
    g_autofree struct fixture *fixture = *context;

    unlink(fixture->file);
    int litter = rmdir(fixture->home);
    g_free(fixture->home);
    g_free(fixture->file);
    g_free(fixture->draft);
    return litter;
}

static void *add(struct config *config, const struct entry_kind *kind, const char *text)
{
    json_auto_t *object = json_loads(text, 0, NULL);
    void *entry = entry_new(kind);

    assert_true(entry_read(kind, entry, object, ENTRY_ADDED, NULL));
    g_ptr_array_add(entry_list(kind, config), entry);
    return entry;
}

static void assert_each_change_counts(const struct entry_kind *kind, const char *entry_text,
                                      const char *changes_text)
{
    g_autoptr(owned_config) config = config_new("berlin");
    const void *entry = add(config, kind, entry_text);
    json_auto_t *changes = json_loads(changes_text, 0, NULL);
    const char *field;
    json_t *value;

    assert_true(json_object_size(changes) > 0);
    json_object_foreach(changes, field, value)
    {
        json_auto_t *stored = entry_to_json(kind, entry, ENTRY_STORED);
        void *copy = entry_copy(kind, entry);

        assert_true(entry_equal(kind, entry, copy));
        json_object_set(stored, field, value);
        assert_true(entry_read(kind, copy, stored, ENTRY_STORED, NULL));
        if (entry_equal(kind, entry, copy))
            fail_msg("a change of %s goes unnoticed", field);
        kind->free(copy);
    }
}

static void entries_differ_by_a_field_of_any_type(void **state)
{
    (void)state;
    assert_each_change_counts(
        &task_entries, "{\"name\": \"t\", \"source\": \"s\", \"targets\": [\"a\"]}",
        "{\"id\": \"0000000000000001\", \"started_ns\": 4294967296, \"targets\": [\"a\", \"b\"],"
        " \"prefix\": \"p\", \"workers\": 256, \"limit\": \"1Mbit\", \"only\": \"live\","
        " \"compress\": \"off\", \"paused\": true}");
    assert_each_change_counts(&store_entries, "{\"name\": \"s\", \"location\": \"/s\"}",
                              "{\"feed\": \"none\"}");
    assert_each_change_counts(&store_entries,
                              "{\"name\": \"s\", \"location\": \"/s\", \"feed\": \"nats://a/b\"}",
                              "{\"feed\": \"nats://a/c\"}");
}

static void keeps_every_field_and_any_bytes(void **state)
{
    const struct fixture *fixture = *state;
    g_autoptr(owned_config) saved = config_new("berlin");
    g_autoptr(owned_config) loaded = NULL;
    struct stat status;

    add(saved, &peer_entries, "{\"name\": \"tokyo\", \"key\": \"k\"}");
    struct store_config *store =
        add(saved, &store_entries,
            "{\"name\": \"s\", \"location\": \"/\\\\xff\\\\n\\\\\\\\\", \"accept\": [\"tokyo\"],"
            " \"privileged\": true}");
    struct task_config *task =
        add(saved, &task_entries,
            "{\"name\": \"t\", \"source\": \"s\", \"targets\": [\"a\", \"b:c\"], \"workers\": 3,"
            " \"prefix\": \"p\", \"exclude\": [\"\\\\xfe*\"]}");
    store->id = UINT64_MAX;
    store->feed = FEED_NONE;
    store->scan_seconds = 5;
    store->keep_seconds = UINT64_C(1) << 40;
    store->keep_every_seconds = 7;
    task->only = SCOPE_LIVE;
    task->deletes = task->paused = true;
    assert_true(config_save(fixture->home, saved, NULL, NULL));
    assert_true(config_load(fixture->home, &loaded, NULL));

    const struct peer_config *peer_back = config_find(loaded->peers, "tokyo");
    const struct store_config *store_back = config_find(loaded->stores, "s");
    const struct task_config *task_back = config_find(loaded->tasks, "t");
    assert_string_equal(loaded->site, "berlin");
    assert_null(peer_back->address);
    assert_string_equal(store_back->location, "/\xff\n\\");
    assert_string_equal(store_back->accept[0], "tokyo");
    assert_true(store_back->privileged && store_back->id == UINT64_MAX);
    assert_true(task_back->id == task->id && task_back->workers == 3);
    assert_string_equal(task_back->targets[1], "b:c");
    assert_string_equal(task_back->prefix, "p");
    assert_string_equal(task_back->exclude[0], "\xfe*");
    assert_null(task_back->include[0]);
    assert_true(store_back->feed == FEED_NONE && store_back->scan_seconds == 5);
    assert_true(store_back->keep_seconds == UINT64_C(1) << 40 &&
                store_back->keep_every_seconds == 7);
    assert_true(task_back->only == SCOPE_LIVE && task_back->deletes && task_back->paused);
    assert_int_equal(stat(fixture->file, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void options_that_are_left_out_take_their_defaults(void **state)
{
    const struct fixture *fixture = *state;
    g_autoptr(owned_config) loaded = NULL;
    char text[] = "{'version': 1, 'site': 'a', 'peers': [], 'stores': [{'name': 's',"
                  " 'id': '0000000000000001', 'location': '/s', 'identity': 'i', 'accept': [],"
                  " 'privileged': false}], 'tasks': [{'name': 't', 'id': '0000000000000002',"
                  " 'source': 's', 'targets': ['b:c'], 'prefix': '', 'include': [], 'exclude': [],"
                  " 'workers': 0}]}";

    assert_true(g_file_set_contents(fixture->file, g_strdelimit(text, "'", '"'), -1, NULL));
    assert_true(config_load(fixture->home, &loaded, NULL));

    const struct store_config *store = config_find(loaded->stores, "s");
    const struct task_config *task = config_find(loaded->tasks, "t");
    assert_true(store->feed == FEED_AUTO && store->scan_seconds == 0 && store->keep_seconds == 0);
    assert_true(task->only == SCOPE_ALL && !task->deletes && !task->paused);
}

static void no_file_is_a_first_start(void **state)
{
    const struct fixture *fixture = *state;
    struct config *config;

    assert_true(config_load(fixture->home, &config, NULL));
    assert_null(config);
}

static void refuses_a_newer_or_damaged_file(void **state)
{
    static const char *const cases[][2] = {
        {"{'version': 3, 'all': 'new'}", "newer spated"},
        {"", "damaged"},
        {"{'version': 1, 'site': 'a', 'peers': [", "line 1"},
        {"[]", "\"version\""},
        {"{'version': 1, 'site': 'a', 'peers': [], 'stores': []}", "\"tasks\""},
        {"{'version': 1, 'site': 'a', 'peers': [7]}", "\"name\" is missing"},
        {"{'version': 1, 'site': 'a', 'peers': [{'name': 7}]}", "must be a string"},
        {"{'version': 1, 'site': 'a', 'peers': [], 'stores': [{'id': '12'}]}", "hexadecimal"},
        {"{'version': 1, 'site': 'a', 'peers': [], 'stores': [{'accept': ['a', 1]}]}", "array"},
        {"{'version': 1, 'site': 'a', 'peers': [], 'stores': [{'feed': 'poll'}]}",
         "webhook, none, or a mongodb:// or nats:// URL"},
        {"{'version': 1, 'site': 'a', 'peers': [], 'stores': [{'keep_seconds': -1}]}", "0 or more"},
    };
    const struct fixture *fixture = *state;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdelimit(g_strdup(cases[i][0]), "'", '"');
        g_autoptr(GError) error = NULL;
        struct config *config;

        assert_true(g_file_set_contents(fixture->file, text, -1, NULL));
        assert_false(config_load(fixture->home, &config, &error));
        if (!strstr(error->message, cases[i][1]))
            fail_msg("%s gave: %s", text, error->message);
    }
}

static void a_failed_save_leaves_the_old_file(void **state)
{
    const struct fixture *fixture = *state;
    g_autoptr(owned_config) old = config_new("old");
    g_autoptr(owned_config) changed = config_new("changed");
    g_autoptr(owned_config) loaded = NULL;

    assert_true(config_save(fixture->home, old, NULL, NULL));
    assert_int_equal(mkdir(fixture->draft, 0700), 0);
    assert_false(config_save(fixture->home, changed, old, NULL));
    assert_int_equal(rmdir(fixture->draft), 0);
    assert_true(config_load(fixture->home, &loaded, NULL));
    assert_string_equal(loaded->site, "old");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(keeps_every_field_and_any_bytes, set_up, tear_down),
        cmocka_unit_test_setup_teardown(options_that_are_left_out_take_their_defaults, set_up,
                                        tear_down),
        cmocka_unit_test(entries_differ_by_a_field_of_any_type),
        cmocka_unit_test_setup_teardown(no_file_is_a_first_start, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refuses_a_newer_or_damaged_file, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_failed_save_leaves_the_old_file, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
