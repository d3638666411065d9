/* Staging and committing, with nothing else going on. */
#include "tests/unit/store/yard.h"

#include <sys/mount.h>
#include <sys/resource.h>

static void assert_kept(const struct store_op *op, const char *key, const char *text)
{
    assert_int_equal(op->error, 0);
    assert_non_null(op->kept_as);
    assert_true(g_str_has_prefix(op->kept_as, ".spate/conflicts/2"));
    assert_true(g_str_has_suffix(op->kept_as, key));
    assert_int_equal(yard_count_files(op->kept_as, text), 1);
}

static void replace_files(void)
{
    g_autofree char *key = g_strnfill(255, '\xff');
    struct store_op op = yard_put(key, "one");
    yard_stage(&op, 1);
    assert_false(yard_exists(key));
    yard_publish(&op, 1);
    yard_assert_landed(&op);

    op = yard_put(key, "two");
    yard_land(&op, 1);
    yard_assert_landed(&op);
    assert_null(op.kept_as);

    op = yard_put(key, "three");
    op.keep_displaced = true;
    yard_land(&op, 1);
    assert_kept(&op, key, "two");

    op = yard_put(key, "four");
    yard_write(key, "user's");
    yard_land(&op, 1);
    assert_kept(&op, key, "user's");

    op = yard_put(key, "five");
    op.expected.type = ITEM_ABSENT;
    yard_land(&op, 1);
    assert_kept(&op, key, "four");
    assert_true(yard_holds(key, "five"));
    assert_int_equal(yard_count_files(".spate/conflicts", NULL), 3);
}

static void clash_types(void)
{
    yard_shell("mkdir -p a/tree; printf leaf > a/tree/leaf; printf f > a/f; printf g > a/g;"
               "chmod 555 a/tree");
    struct store_op ops[] = {yard_put("a/tree", "x"), yard_directory("a/f", 0750),
                             yard_put("a/g/h/i", "x"), yard_put("a/g/h/i", "y")};
    ops[3].clear_path = true;
    yard_land(ops, 4);
    assert_kept(&ops[0], "/a/tree", "leaf");
    yard_assert_mode(ops[0].kept_as, 0555);
    assert_kept(&ops[1], "/a/f", "f");
    yard_assert_mode("a/f", 0750);
    assert_int_equal(ops[2].error, -ENOTDIR);
    assert_kept(&ops[3], "/a/g", "g");
    assert_true(yard_holds("a/g/h/i", "y"));
    yard_assert_mode("a/g/h", PLACEHOLDER_MODE);
    yard_assert_no_litter();
}

static unsigned lacking;

static void replace_and_clash(void)
{
    yard_lack(lacking);
    replace_files();
    clash_types();
}

static void only_what_was_judged_is_deleted(void **state)
{
    (void)state;
    const unsigned kinds[] = {0, LACKS_UNNAMED_FILES, LACKS_RENAME_FLAGS,
                              LACKS_RENAME_FLAGS | LACKS_HARD_LINKS};
    yard_on_tmpfs();
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        lacking = kinds[i];
        yard_as_user(replace_and_clash);
        yard_shell("chmod -R u+w .");
        yard_empty();
    }
}

static void a_file_that_is_open_for_writing_is_not_cut_off(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_write("log", "old");
    int writer = open("log", O_WRONLY | O_APPEND);
    struct store_op op = yard_put("log", "new");

    op.spares_writers = true;
    yard_land(&op, 1);
    assert_int_equal(op.error, -EAGAIN);
    assert_true(yard_holds("log", "old"));

    close(writer);
    op.error = 0;
    yard_stage(&op, 1);
    writer = open("log", O_WRONLY | O_APPEND);
    yard_publish(&op, 1);
    assert_int_equal(write(writer, "er", 2), 2);
    close(writer);
    assert_kept(&op, "log", "older");

    op = yard_put("log", "newer");
    op.spares_writers = true;
    yard_land(&op, 1);
    yard_assert_landed(&op);
    assert_null(op.kept_as);
}

static void nothing_is_written_outside_the_root(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("mkdir ../outside; printf secret > ../outside/file; ln -s ../outside out;"
               "ln -s ../outside/file pointer; printf x > inside");
    g_autofree char *absolute = g_strconcat(yard.base, "/outside/new", NULL);
    const char *keys[] = {"../outside/new", absolute, ".spate/identity", "out/new", "out/a/b"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        struct store_op ops[] = {yard_put(keys[i], "x"), yard_directory(keys[i], 0777),
                                 yard_link(keys[i], "inside")};
        yard_land(ops, 3);
        for (size_t j = 0; j < 3; j++)
            assert_int_equal(ops[j].error, i < 3 ? -EINVAL : -ELOOP);
    }
    struct stat before = yard_stat("../outside/file");
    struct store_op ops[] = {yard_link("stolen", "out/file"), yard_adopt("pointer", 0777),
                             yard_put("pointer", "x"), yard_directory("out", 0777)};
    ops[0].link_fingerprint.id = before.st_ino;
    yard_land(ops, 4);
    assert_int_equal(ops[0].error, -ESTALE);
    assert_true(yard_holds("../outside/file", "secret"));
    assert_memory_equal(&before.st_ctim, &(struct timespec[]){yard_stat("../outside/file").st_ctim},
                        sizeof(struct timespec));
    yard_assert_mode("../outside", 0755);
    assert_int_equal(yard_count_files("../outside", NULL), 1);
}

static void malformed_ops_fail_alone(void **state)
{
    (void)state;
    yard_on_tmpfs();
    struct store_op ops[7];
    for (size_t i = 0; i < 7; i++)
        ops[i] = yard_put("file", "text");
    ops[0].xattrs = ops[0].content;
    ops[1].attributes.size = 5;
    ops[2].attributes.modified.tv_nsec = UTIME_NOW;
    ops[3].attributes.type = ITEM_DEVICE;
    ops[4].attributes.type = ITEM_SYMLINK;
    ops[4].content.length = 5;
    ops[5].key = "";
    yard_land(ops, 7);
    for (size_t i = 0; i < 6; i++)
        assert_int_equal(ops[i].error, i < 5 ? -EBADMSG : -EINVAL);
    yard_assert_landed(&ops[6]);
    yard_assert_no_litter();
}

static void link_where_there_are_no_links(void)
{
    yard_lack(LACKS_HARD_LINKS);
    struct store_op op = yard_link("copy", "first");
    yard_land(&op, 1);
    yard_assert_landed(&op);
    assert_int_equal(op.dropped, 1 << DROPPED_HARD_LINK);
    assert_true(yard_holds("copy", "text"));
    yard_assert_time("copy", YARD_TIME);

    struct store_op *again = &op;
    op.dropped = 0;
    assert_int_equal(yard.calls->recover(yard.store, &again, 1), 0);
    yard_assert_landed(&op);
    assert_int_equal(op.dropped, 1 << DROPPED_HARD_LINK);
}

static void hard_links_share_a_file(void **state)
{
    (void)state;
    yard_on_tmpfs();
    struct store_op op = yard_put("first", "text");
    assert_int_equal(yard_land(&op, 1), 0);
    yard_write("old", "old");
    const char *keys[] = {"deep/second", "old", "old"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        op = yard_link(keys[i], "first");
        op.keep_displaced = i == 2;
        yard_land(&op, 1);
        yard_assert_landed(&op);
        assert_int_equal(op.landed.link_group, yard_item("first").link_group);
        assert_null(op.kept_as);
    }
    assert_int_equal(yard_stat("first").st_nlink, 3);
    yard_in_child(link_where_there_are_no_links);

    struct store_op stale[] = {yard_link("late", "first"), yard_adopt("first", 0600)};
    yard_write("first", "changed");
    yard_land(stale, 2);
    assert_int_equal(stale[0].error, -ESTALE);
    assert_int_equal(stale[1].error, -ESTALE);
    yard_assert_no_litter();
}

static void existing_content_is_copied_with_its_holes(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("printf a > file; truncate -s 1G file; printf b >> file; ln file other");
    struct store_op op = yard_large("file", (1 << 30) + 1, true);
    op.content_from = CONTENT_EXISTING;
    yard_land(&op, 1);
    yard_assert_landed(&op);
    assert_int_equal(yard_stat("other").st_nlink, 1);
    assert_in_range(yard_stat("file").st_blocks, 1, 16384);
    yard_shell("test $(head -c1 file)$(tail -c1 file) = ab");
}

enum {
    WORKERS = 4,
    ROUNDS = 60,
};

static const char *const closed_keys[] = {"", "r", "r/x", "r/x/none"};
static const mode_t closed_modes[] = {0500, 0555, 0500, 0};

static void *land_in_closed_directories(void *number)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        size_t which = (round + GPOINTER_TO_UINT(number)) % 4;
        g_autofree char *key =
            g_strdup_printf("%s%s%s%u-%u", closed_keys[which], which ? "/" : "",
                            round % 3 ? "" : "made/", GPOINTER_TO_UINT(number), round);
        struct store_op ops[] = {yard_put(key, "x"),
                                 yard_directory(closed_keys[round % 4], closed_modes[round % 4])};
        assert_int_equal(yard_land(ops, 2), 0);
        assert_int_equal(ops[1].dropped, 0);
        assert_int_equal(yard_describe(key).error, 0);
    }
    return NULL;
}

static void land_from_many_workers(void)
{
    GThread *workers[WORKERS];
    for (unsigned i = 0; i < WORKERS; i++)
        workers[i] = g_thread_new("worker", land_in_closed_directories, GUINT_TO_POINTER(i));
    for (unsigned i = 0; i < WORKERS; i++)
        g_thread_join(workers[i]);
    struct store_op op = yard_put("r/x/none/made2/last", "x");
    assert_int_equal(yard_land(&op, 1), 0);

    g_autofree struct store_page *page = g_new0(struct store_page, 1);
    page->keys = g_string_chunk_new(4096);
    assert_int_equal(yard.calls->list(yard.store, "r/x/none", page), 0);
    assert_int_equal(page->count, 2 + WORKERS * ROUNDS / 4 * 2 / 3);
    for (size_t i = 0; i < 4; i++) {
        g_autofree char *path = g_strconcat("./", closed_keys[i], NULL);
        yard_assert_mode(path, closed_modes[i]);
        yard_assert_time(path, YARD_TIME);
        assert_int_equal(yard_describe(closed_keys[i]).attributes.mode, closed_modes[i]);
    }
}

static void directories_keep_their_mode_and_time(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_as_user(land_from_many_workers);
}

static void land_under_a_closed_root(void)
{
    struct store_op ops[] = {yard_directory("", 0), yard_put("a/b", "x"), yard_put("c", "x")};
    for (size_t i = 0; i < 3; i++) {
        yard_land(&ops[i], 1);
        assert_int_equal(ops[i].error, 0);
    }
    assert_int_equal(yard_describe("a/b").content.length, 1);
    yard_assert_mode(yard.root, 0);
    yard_assert_time(yard.root, YARD_TIME);

    struct timespec earlier = {5, 6};
    assert_int_equal(yard.calls->restore_directory(yard.store, "", 0500, earlier), 0);
    yard_assert_mode(yard.root, 0500);
    yard_assert_time(yard.root, earlier);
}

static void even_the_root_may_be_closed(void **state)
{
    (void)state;
    yard_on_ext4("");
    yard_as_user(land_under_a_closed_root);
}

static void land_more_than_can_be_open(void)
{
    enum {
        COUNT = 3000
    };
    assert_return_code(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}), errno);
    struct store_op *ops = g_new(struct store_op, COUNT);
    for (unsigned i = 0; i < COUNT; i++) {
        char *key = g_strdup_printf("%u/%u", i / 100, i);
        ops[i] = i % 2 ? yard_put(key, "x") : yard_large(key, 1, false);
    }
    yard_stage(ops, COUNT);
    struct store_piece piece = {0, 1, (uint8_t *)"x", 1, 1, {{0, 1}}, NULL};
    for (unsigned i = 0; i < COUNT; i += 2) {
        yard.calls->write(yard.store, &ops[i], &piece, 1);
        yard.calls->finish(yard.store, &ops[i]);
    }
    ops[COUNT - 1].error = -EIO;
    yard_publish(ops, COUNT);
    for (unsigned i = 0; i < COUNT - 1; i++)
        yard_assert_landed(&ops[i]);
    assert_int_equal(yard_count_files(".", "x"), COUNT - 1);
    yard_assert_no_litter();
}

static void descriptors_stay_within_the_limit(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_in_child(land_more_than_can_be_open);
}

static void a_nested_mount_is_an_error_for_its_keys(void **state)
{
    (void)state;
    yard_on_ext4("");
    assert_return_code(mkdir("nested", 0755), errno);
    assert_return_code(mount("none", "nested", "tmpfs", 0, NULL), errno);
    struct store_op ops[] = {yard_put("nested/file", "x"), yard_directory("nested", 0700),
                             yard_put("nested", "x"), yard_put("beside", "x")};
    yard_land(ops, 4);
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(ops[i].error, i < 3 ? -EXDEV : 0);
    assert_return_code(umount("nested"), errno);
}

static void a_full_disk_harms_nothing_and_heals(void **state)
{
    (void)state;
    yard_on_ext4("");
    yard_write("file", "old");
    yard_write("foreign", "user's");
    struct store_op early = yard_put("foreign", "new");
    early.keep_displaced = true;
    yard_stage(&early, 1);
    yard_shell("fallocate -l 1G ../filler 2>/dev/null || :; sync -f .;"
               "n=0; while mkdir ../last$n 2>/dev/null; do n=$((n + 1)); done");
    struct store_op ops[] = {yard_put("file", "new"), yard_large("large", 8 * YARD_MIB, false)};
    yard_land(ops, 2);
    yard_publish(&early, 1);
    assert_int_equal(early.error, -ENOSPC);
    assert_int_equal(ops[0].error, -ENOSPC);
    assert_int_equal(ops[1].error, -ENOSPC);
    assert_string_equal(store_strerror(-ENOSPC), "the disk is full");
    assert_true(yard_holds("file", "old") && yard_holds("foreign", "user's"));
    yard_assert_no_litter();

    yard_shell("rm ../filler; sync -f .");
    ops[0] = yard_put("file", "new");
    assert_int_equal(yard_land(ops, 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        yard_test(only_what_was_judged_is_deleted),
        yard_test(a_file_that_is_open_for_writing_is_not_cut_off),
        yard_test(nothing_is_written_outside_the_root),
        yard_test(malformed_ops_fail_alone),
        yard_test(hard_links_share_a_file),
        yard_test(existing_content_is_copied_with_its_holes),
        yard_test(directories_keep_their_mode_and_time),
        yard_test(even_the_root_may_be_closed),
        yard_test(descriptors_stay_within_the_limit),
        yard_test(a_nested_mount_is_an_error_for_its_keys),
        yard_test(a_full_disk_harms_nothing_and_heals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
