/* Moves, removals, and changes of type that delete. */
#include "tests/unit/store/yard.h"

#include <sys/xattr.h>

static int land(struct store_op op)
{
    return yard_land(&op, 1);
}

static void move_between_closed_directories(void)
{
    struct store_op scene[] = {yard_put("a/1", "one"), yard_put("a/2", "two"),
                               yard_put("b/2", "old"), yard_directory("a", 0500),
                               yard_directory("b", 0500)};
    assert_int_equal(yard_land(scene, 5), 0);
    assert_return_code(setxattr("a/1", "user.note", "x", 1, 0), errno);
    ino_t inodes[] = {yard_stat("a/1").st_ino, yard_stat("a/2").st_ino};
    struct store_op ops[] = {yard_move("b/1", "a/1"), yard_move("b/2", "a/2")};
    ops[1].attributes.modified.tv_sec++;
    assert_int_equal(yard_land(ops, 2), 0);
    for (size_t i = 0; i < 2; i++) {
        yard_assert_landed(&ops[i]);
        assert_int_equal(yard_stat(ops[i].key).st_ino, inodes[i]);
        assert_int_equal(yard_stat(ops[i].key).st_nlink, 1);
        yard_assert_mode(ops[i].key, 0640);
        yard_assert_time(ops[i].key, ops[i].attributes.modified);
        yard_assert_mode(i ? "a" : "b", 0500);
        yard_assert_time(i ? "a" : "b", YARD_TIME);
        assert_null(ops[i].kept_as);
    }
    assert_int_equal(getxattr("b/1", "user.note", NULL, 0), -1);
    assert_int_equal(yard_count_files(".", NULL), 3);
    yard_assert_no_litter();
}

static void move_on_a_lesser_file_system(void)
{
    yard_lack(LACKS_HARD_LINKS | LACKS_RENAME_FLAGS);
    move_between_closed_directories();
}

static void a_move_keeps_the_inode_and_both_parents(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_as_user(move_between_closed_directories);
    yard_empty();
    yard_as_user(move_on_a_lesser_file_system);
}

static void links_and_fifos_move_and_a_spare_name_just_goes(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("ln -s there link; mkfifo fifo; echo x > taken; echo y > one; ln one two");
    struct store_op ops[] = {yard_move("taken", "link"), yard_move("made/fifo", "fifo"),
                             yard_move("two", "one")};
    assert_int_equal(yard_land(ops, 3), 0);
    for (size_t i = 0; i < 3; i++) {
        yard_assert_landed(&ops[i]);
        assert_false(yard_exists(ops[i].link_key));
    }
    yard_shell("test $(readlink taken) = there; test -p made/fifo; test $(stat -c %%h two) = 1");
    assert_false(yard_exists(".spate/history") || yard_exists(".spate/conflicts"));
}

static void a_move_that_cannot_be_changes_nothing(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("mkdir folder; echo x > file; echo y > folder/inner");
    struct store_op changed = yard_move("new/name", "file");
    yard_write("file", "longer");
    g_autofree char *before = yard_snapshot(".");
    assert_int_equal(land(changed), -ESTALE);
    assert_int_equal(land(yard_move("file", "file")), -EINVAL);
    assert_int_equal(land(yard_move("", "file")), -EINVAL);
    assert_int_equal(land(yard_move("other", "folder")), -EBADMSG);
    assert_int_equal(land(yard_move("file/inner", "file")), -ESTALE);
    assert_int_equal(land(yard_move("folder", "folder/inner")), -ESTALE);
    changed.link_key = ".spate/identity";
    assert_int_equal(land(changed), -EINVAL);
    g_autofree char *after = yard_snapshot(".");
    assert_string_equal(before, after);
}

static void deleted_content_goes_to_the_history(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("mkdir folder");
    for (int i = 0; i < 3; i++) {
        yard_write("folder/file", "deleted");
        assert_int_equal(land(yard_directory("folder", 0755)), 0);
        struct store_op op = yard_remove("folder/file");
        assert_int_equal(land(yard_remove("folder")), -ENOTEMPTY);
        assert_int_equal(yard_land(&op, 1), 0);
        assert_null(op.kept_as);
        yard_assert_time("folder", YARD_TIME);
    }
    yard_shell("test $(ls .spate/history/2*T*Z*/folder/file | wc -l) = 3");
    struct store_op folder = yard_remove("folder");
    folder.expected.fingerprint = (struct fingerprint){0};
    assert_int_equal(land(folder), 0);
    assert_int_equal(land(yard_remove("folder/never/there")), 0);
    assert_int_equal(land(yard_remove("")), -EINVAL);
    assert_false(yard_exists("folder") || yard_exists(".spate/conflicts"));
}

static void what_was_not_judged_is_a_conflict(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("touch changed marked taken moving");
    struct store_op ops[] = {yard_remove("changed"), yard_remove("marked"), yard_remove("new"),
                             yard_move("taken", "moving"), yard_remove("tree")};
    ops[1].keep_displaced = true;
    yard_shell("echo x | tee changed new taken > /dev/null; mkdir tree; touch tree/leaf");
    assert_int_equal(yard_land(ops, 5), -ENOTEMPTY);
    for (size_t i = 0; i < 4; i++)
        assert_true(ops[i].error == 0 && g_str_has_prefix(ops[i].kept_as, ".spate/conflicts/"));
    assert_true(yard_exists("tree/leaf") && !yard_exists(".spate/history"));
}

static void a_change_of_type_can_delete(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("mkdir empty full; printf leaf > full/leaf; printf flat > flat");
    struct store_op ops[] = {yard_put("empty", "new"), yard_directory("flat", 0755),
                             yard_put("full", "new")};
    for (size_t i = 0; i < 3; i++)
        ops[i].deletes_displaced = true;
    assert_int_equal(yard_land(ops, 3), 0);
    assert_true(!ops[0].kept_as && !ops[1].kept_as);
    assert_int_equal(yard_count_files(ops[2].kept_as, "leaf"), 1);
    assert_int_equal(yard_count_files(".spate/history", "flat"), 1);
    yard_assert_no_litter();
}

static void the_history_shares_nothing_with_the_tree(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("printf shared > one; ln one two; ln one three");
    assert_int_equal(land(yard_remove("one")), 0);
    assert_int_equal(land(yard_remove("two")), 0);
    assert_int_equal(yard_stat("three").st_nlink, 1);
    assert_int_equal(yard_count_files(".spate/history", "shared"), 2);
    yard_shell("test .spate/history/*/one -ef .spate/history/*/two");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        yard_test(a_move_keeps_the_inode_and_both_parents),
        yard_test(links_and_fifos_move_and_a_spare_name_just_goes),
        yard_test(a_move_that_cannot_be_changes_nothing),
        yard_test(deleted_content_goes_to_the_history),
        yard_test(what_was_not_judged_is_a_conflict),
        yard_test(a_change_of_type_can_delete),
        yard_test(the_history_shares_nothing_with_the_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
