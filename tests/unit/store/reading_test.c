/* Identity, listing, looking and describing. */
#include "tests/unit/store/yard.h"

#include <sys/inotify.h>
#include <sys/xattr.h>

static void become_source(void)
{
    yard_shell("rm -r .spate");
    g_autofree char *location = g_steal_pointer(&yard.root);
    g_free(yard.identity);
    assert_true(store_identify(&(struct store_options){location, .accepting = false}, &yard.root,
                               &yard.identity, NULL));
    yard_reopen(false, false);
}

static void assert_check_says(const char *words)
{
    g_autoptr(GError) error = NULL;
    uint64_t free_bytes = 0;
    bool fine = yard.calls->check(yard.store, &free_bytes, &error);
    struct store_lookup lookup = {.key = "file"};
    yard.calls->stat(yard.store, &lookup, 1);
    assert_int_equal(fine, !words);
    assert_int_equal(lookup.error, words ? -ENOMEDIUM : 0);
    assert_true(words ? strstr(error->message, words) != NULL : free_bytes > 0);
}

static void assert_root_is_known_again(void)
{
    assert_check_says(NULL);
    yard_shell("mv %s ../away", yard.root);
    assert_check_says("is missing");
    yard_shell("mkdir %s", yard.root);
    assert_check_says("not the directory that was added");
    yard_shell("rmdir %s; mv ../away %s", yard.root, yard.root);
    assert_check_says(NULL);
}

static void another_root_is_refused(void **state)
{
    (void)state;
    yard_on_tmpfs();
    assert_root_is_known_again();
    yard_shell("sed -i 's/replica 1/replica 2/' .spate/identity");
    assert_check_says("newer version");
    yard_write(".spate/identity", "rubbish");
    assert_check_says("damaged");
    become_source();
    assert_root_is_known_again();
}

static void a_source_is_known_after_a_remount(void **state)
{
    (void)state;
    yard_on_ext4("");
    become_source();
    yard_restore_power();
    yard_reopen(false, false);
    assert_check_says(NULL);
    /* ext4 gives the new directory the old one's inode number. */
    assert_return_code(chdir("/"), errno);
    yard_shell("rmdir %s; sleep 0.02; mkdir %s", yard.root, yard.root);
    assert_check_says("not the directory that was added");
}

static void bad_locations_are_explained(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_write("file", "");
    const char *cases[][2] = {{"/nothing\n", "nothing\\n is missing"},
                              {"/file", "not a directory"}};
    char *canonical;
    char *identity;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *location = g_strconcat(yard.root, cases[i][0], NULL);
        assert_false(store_identify(&(struct store_options){location, .accepting = false},
                                    &canonical, &identity, &error));
        assert_non_null(strstr(error->message, cases[i][1]));
    }
    assert_false(store_identify(&(struct store_options){"relative", .accepting = true}, &canonical,
                                &identity, NULL));
}

static void a_source_is_left_alone(void **state)
{
    (void)state;
    yard_on_tmpfs();
    become_source();
    yard_shell("echo text > file; mkfifo fifo; touch -a -d @5 file .");
    int watch = inotify_init1(IN_NONBLOCK);
    assert_return_code(inotify_add_watch(watch, "fifo", IN_ACCESS | IN_CLOSE_WRITE), errno);
    struct store_op ops[] = {yard_put("new", "x"), yard_directory("", 0700), yard_adopt("file", 0)};
    yard_land(ops, 3);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(ops[i].error, -EROFS);
    assert_int_equal(yard.calls->recover(yard.store, NULL, 0), 0);
    assert_int_equal(yard_describe("file").content.length, 5);
    assert_int_equal(yard_describe("fifo").attributes.type, ITEM_FIFO);
    assert_int_equal(yard_stat("file").st_atime, 5);
    assert_false(yard_exists(".spate"));
    char event[256];
    assert_int_equal(read(watch, event, sizeof(event)), -1);
    close(watch);
}

/* Gives each key's error. */
static GHashTable *list_all(const char *directory, int expected)
{
    GHashTable *found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree struct store_page *page = g_new0(struct store_page, 1);
    page->keys = g_string_chunk_new(4096);
    do {
        assert_int_equal(yard.calls->list(yard.store, directory, page), expected);
        for (size_t i = 0; i < page->count; i++) {
            const struct store_lookup *entry = &page->entries[i];
            struct item item = yard_item(entry->key);
            assert_true(item_matches(&item, &entry->item));
            assert_true(
                g_hash_table_insert(found, g_strdup(entry->key), GINT_TO_POINTER(entry->error)));
        }
    } while (page->cursor);
    g_string_chunk_free(page->keys);
    return found;
}

static void assert_lists(const char *directory, int expected, unsigned count)
{
    g_autoptr(GHashTable) found = list_all(directory, expected);
    assert_int_equal(g_hash_table_size(found), count);
}

static void listings_are_whole(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("mkdir -p many/.spate; ln -s many link; cd many; seq 1500 | xargs touch");
    yard_write("odd\xff\n\\", "");
    g_autoptr(GHashTable) root = list_all("", 0);
    assert_int_equal(g_hash_table_size(root), 3);
    assert_true(g_hash_table_contains(root, "odd\xff\n\\"));
    assert_lists("many", 0, 1501);
    assert_lists("link", -ELOOP, 0);
    assert_lists("many/1", -ENOTDIR, 0);
    assert_lists("none", -ENOENT, 0);
    assert_lists(".spate", -EINVAL, 0);
}

/* Else a scan would look up each key of a large directory in another part of the catalog. */
static void a_long_listing_comes_in_a_few_sorted_runs(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("mkdir many; cd many; seq 5000 | rev | xargs touch; seq -f %%gd 999 | xargs mkdir");
    g_autofree struct store_page *page = g_new0(struct store_page, 1);
    g_autoptr(GHashTable) keys = g_hash_table_new(g_str_hash, g_str_equal);
    const char *last = "";
    unsigned descents = 0;
    page->keys = g_string_chunk_new(4096);
    page->types_only = true;
    do {
        assert_int_equal(yard.calls->list(yard.store, "many", page), 0);
        for (size_t i = 0; i < page->count; i++) {
            const char *key = page->entries[i].key;
            assert_int_equal(page->entries[i].item.type,
                             g_str_has_suffix(key, "d") ? ITEM_DIRECTORY : ITEM_FILE);
            assert_true(g_hash_table_add(keys, (char *)key));
            descents += g_hash_table_size(keys) > STORE_PAGE_MAX && strcmp(key, last) < 0;
            last = key;
        }
    } while (page->cursor);
    assert_int_equal(g_hash_table_size(keys), 5999);
    assert_in_range(descents, 0, 5999 / STORE_PAGE_MAX);
    g_string_chunk_free(page->keys);
}

static void a_key_too_long_is_listed_with_an_error(void **state)
{
    (void)state;
    yard_on_tmpfs();
    g_autofree char *key = g_strnfill(KEY_MAX, 'k');
    for (size_t at = 200; at < KEY_MAX; at += 200)
        key[at] = '/';
    struct store_op op = yard_directory(key, 0755);
    assert_int_equal(yard_land(&op, 1), 0);
    int fd = open(key, O_PATH);
    assert_return_code(mkdirat(fd, "child", 0755), errno);
    close(fd);
    g_autoptr(GHashTable) found = list_all(key, 0);
    g_autofree char *child = g_strconcat(key, "/child", NULL);
    assert_int_equal(GPOINTER_TO_INT(g_hash_table_lookup(found, child)), -ENAMETOOLONG);
}

static void look_into_closed_directories(void)
{
    become_source();
    yard_shell(
        "mkdir shut blind; touch shut/a blind/a secret; chmod 0 shut secret; chmod 400 blind");
    assert_lists("shut", -EACCES, 0);
    assert_lists("blind", -EACCES, 0);
    struct store_lookup lookup = {.key = "blind/a"};
    yard.calls->stat(yard.store, &lookup, 1);
    assert_int_equal(lookup.error, -EACCES);
    assert_int_equal(yard_describe("secret").error, -EACCES);
    yard_assert_mode("shut", 0);
}

static void what_cannot_be_read_is_not_absent(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_as_user(look_into_closed_directories);
}

static void lookups_tell_obstacles_and_links(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("touch a b c; ln a a2; ln b b2; ln -s .. up");
    struct store_lookup lookups[] = {
        {.key = "no/x"}, {.key = "no/y"}, {.key = "a/x"}, {.key = "up/root"}, {.key = "../root"}};
    int obstacles[] = {0, 0, -ENOTDIR, -ELOOP, 0};
    yard.calls->stat(yard.store, lookups, 5);
    for (size_t i = 0; i < 5; i++) {
        assert_int_equal(lookups[i].item.type, ITEM_ABSENT);
        assert_int_equal(lookups[i].obstacle, obstacles[i]);
        assert_int_equal(lookups[i].error, i == 4 ? -EINVAL : 0);
    }
    assert_int_equal(yard_item("").type, ITEM_DIRECTORY);
    assert_int_equal(yard_item("a").link_group, yard_item("a2").link_group);
    assert_int_not_equal(yard_item("a").link_group, yard_item("b").link_group);
    assert_int_equal(yard_item("c").link_group, 0);
}

static void descriptions_stop_where_the_buffer_ends(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("printf 123456 > a; printf 7890 > b; truncate -s 8 hole; ln -s far link");
    const char *keys[] = {"a", "hole", "link", "b"};
    struct store_description descriptions[4];
    for (size_t i = 0; i < 4; i++)
        descriptions[i] =
            (struct store_description){keys[i], yard_item(keys[i]), .want_content = true};
    uint8_t buffer[12];
    size_t length = sizeof(buffer);
    assert_int_equal(yard.calls->describe(yard.store, descriptions, 4, buffer, &length), 3);
    assert_int_equal(length, 9);
    assert_memory_equal(buffer, "123456far", 9);
    assert_true(descriptions[1].attributes.sparse && !descriptions[1].has_content);

    length = 3;
    assert_int_equal(yard.calls->describe(yard.store, descriptions, 1, buffer, &length), 1);
    assert_true(descriptions[0].error == 0 && !descriptions[0].has_content && length == 0);
}

static void a_hasty_description_reads_holes_as_zeros(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("truncate -s 4 hole");
    uint8_t buffer[] = "xxxx";
    size_t length = sizeof(buffer);
    struct store_description description = {"hole", yard_item("hole"), .want_content = true,
                                            .is_hasty = true};
    yard.calls->describe(yard.store, &description, 1, buffer, &length);
    assert_true(description.error == 0 && description.has_content);
    assert_memory_equal(description.content.data, "\0\0\0\0", 4);
}

static struct item described;
static bool is_hasty;

static void describe_while_it_changes(void)
{
    uint8_t buffer[64];
    size_t length = sizeof(buffer);
    struct store_description description = {"file", described, .want_content = true,
                                            .is_fresh = is_hasty, .is_hasty = is_hasty};
    yard.calls->describe(yard.store, &description, 1, buffer, &length);
    if (description.error != -ESTALE)
        assert_memory_equal(description.content.data, "old", 3);
}

static void change_at_every_moment(void)
{
    yard_on_tmpfs();
    become_source();
    for (unsigned calls = 0;; calls++) {
        yard_write("file", "old");
        described = yard_item("file");
        /* After this, even a change that keeps the size and the time must show. */
        assert_int_equal(yard_describe("file").error, 0);

        pid_t child = yard_run_until(describe_while_it_changes, 0, calls);
        if (!child)
            break;
        struct timespec times[] = {yard_stat("file").st_atim, yard_stat("file").st_mtim};
        yard_write("file", "new");
        assert_return_code(utimensat(AT_FDCWD, "file", times, 0), errno);
        yard_resume(child);
    }
}

static void a_change_at_any_moment_is_not_described(void **state)
{
    (void)state;
    is_hasty = false;
    change_at_every_moment();
}

static void a_change_at_any_moment_is_not_described_in_haste(void **state)
{
    (void)state;
    is_hasty = true;
    change_at_every_moment();
}

static void too_many_xattrs_are_an_error(void **state)
{
    (void)state;
    yard_on_ext4("-O ea_inode");
    static const char value[60000];
    yard_write("file", "");
    assert_return_code(setxattr("file", "user.a", value, sizeof(value), 0), errno);
    assert_return_code(setxattr("file", "user.b", value, sizeof(value), 0), errno);
    assert_int_equal(yard_describe("file").xattrs.length, 2 * (sizeof(value) + 11));
    assert_return_code(setxattr("file", "user.c", value, sizeof(value), 0), errno);
    assert_int_equal(yard_describe("file").error, -E2BIG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        yard_test(another_root_is_refused),
        yard_test(a_source_is_known_after_a_remount),
        yard_test(bad_locations_are_explained),
        yard_test(a_source_is_left_alone),
        yard_test(listings_are_whole),
        yard_test(a_long_listing_comes_in_a_few_sorted_runs),
        yard_test(a_key_too_long_is_listed_with_an_error),
        yard_test(what_cannot_be_read_is_not_absent),
        yard_test(lookups_tell_obstacles_and_links),
        yard_test(descriptions_stop_where_the_buffer_ends),
        yard_test(a_hasty_description_reads_holes_as_zeros),
        yard_test(a_change_at_any_moment_is_not_described),
        yard_test(a_change_at_any_moment_is_not_described_in_haste),
        yard_test(too_many_xattrs_are_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
