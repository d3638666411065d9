/* What a feed cannot see, and how it says so. */
#include "controlplane/feed/mounts.h"
#include "tests/unit/feed/model.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

static const char *chosen_name(void)
{
    return model_choice == FEED_FANOTIFY ? "fanotify" : "inotify";
}

static void overflow(void)
{
    g_autofree char *setting = g_strdup_printf("/proc/sys/fs/%s/max_queued_events", chosen_name());
    g_autofree char *limit = NULL;

    assert_true(g_file_get_contents(setting, &limit, NULL, NULL));
    yard_shell("mkdir -p tree/a/s tree/leaves");
    model_stall();
    for (long left = strtol(limit, NULL, 10); left >= 0; left--) {
        char path[32];

        snprintf(path, sizeof(path), "tree/%ld", left);
        yard_write(path, "");
        unlink(path);
    }
    yard_shell("mv tree/a tree/b; mv tree/leaves left");
    model_resume();
    model_settle();
    assert_int_equal(model.overflows, 1);
    model_assert_follows("b/s");
    yard_write("left/outside", "");
    model_settle();
    assert_false(model_heard("outside"));
}

static void an_overflow_is_a_gap_that_one_scan_mends(void **state)
{
    (void)state;
    model_with_each_feed(overflow);
}

/* The limits in /proc/sys/user are then this process's own. */
static void enter_user_namespace(void)
{
    assert_return_code(unshare(CLONE_NEWUSER), errno);
    yard_write("/proc/self/setgroups", "deny");
    yard_write("/proc/self/uid_map", "0 0 1");
    yard_write("/proc/self/gid_map", "0 0 1");
}

static void watch_limit(void)
{
    enter_user_namespace();
    yard_write("/proc/sys/user/max_inotify_watches", "2");
    model_open(FEED_AUTO);
    yard_shell("mkdir -p tree/a/b/c tree/a/b/d");
    model_settle();
    model_settle();
    assert_int_not_equal(model.gaps, 0);
    model_assert_state("inotify", false, "fs.inotify.max_user_watches");

    yard_shell("rmdir tree/a/b/d");
    yard_write("/proc/sys/user/max_inotify_watches", "3");
    model_scan();
    model_settle();
    model_assert_state("inotify", false, "fs.inotify.max_user_watches");

    yard_write("/proc/sys/user/max_inotify_watches", "4");
    model_scan();
    model_settle();
    model_assert_follows("a/b/c");
    model_close();
}

static void instance_limit(void)
{
    enter_user_namespace();
    yard_write("/proc/sys/user/max_inotify_instances", "0");
    model_open(FEED_INOTIFY);
    model_assert_state("scan", false, "fs.inotify.max_user_instances");
    yard_write("/proc/sys/user/max_inotify_instances", "1");
    model_settle();
    assert_int_equal(model.gaps, 1);
    model_assert_follows("");
    model_close();
}

static void limits_are_named_until_they_are_mended(void **state)
{
    (void)state;
    yard_needs_root();
    yard_on_tmpfs();
    yard_in_child(watch_limit);
    yard_in_child(instance_limit);
}

static void unprivileged(void)
{
    yard_shell("mkdir -p tree/shut/inner; chmod 0 tree/shut");
    model_open(FEED_FANOTIFY);
    model_assert_state("inotify", true, "fanotify was refused");
    yard_shell("chmod 755 tree/shut");
    model_assert_follows("shut/inner");
    model_close();
}

static void a_user_gets_inotify_and_may_meet_shut_directories(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_as_user(unprivileged);
}

static void no_feed_still_answers_a_flush(void **state)
{
    (void)state;
    yard_on_tmpfs();
    model_open(FEED_NONE);
    model_assert_state("scan", false, "--feed none");
    yard_write("tree/file", "");
    model_settle();
    assert_string_equal(model.heard->str, "");
}

static void expect_gap(const char *commands)
{
    model_stall();
    model_forget();
    yard_shell("%s", commands);
    model_resume();
    model_assert_equal();
    assert_int_not_equal(model.gaps, 0);
}

static void nested_mounts(void)
{
    yard_shell("mkdir tree/m tree/d; touch tree/file other");
    expect_gap("mount -t tmpfs none tree/m; mkdir tree/m/d");
    model_assert_follows("m/d");
    expect_gap("umount tree/m; mount -t tmpfs none tree/m; mkdir tree/m/e");
    model_assert_follows("m/e");
    expect_gap("umount tree/m; mount --bind tree/d tree/m");
    model_assert_state(chosen_name(), false, "elsewhere in the store");
    expect_gap("umount tree/m; mount --bind other tree/file");
    model_assert_state(chosen_name(), false, "mounted file");
    expect_gap("umount tree/file");
    model_assert_follows("m");

    /* ramfs has no file handles. */
    expect_gap("mount -t ramfs none tree/m; mkdir tree/m/d");
    model_assert_follows("m/d");
    yard_shell("umount -l tree/m");
}

static void nested_mounts_are_followed_or_named(void **state)
{
    (void)state;
    model_with_each_feed(nested_mounts);
}

static void moving_root(void)
{
    expect_gap("mv tree away; mkdir away/d; mv away tree");
    model_assert_follows("d");
    expect_gap("rm -r tree");
    model_assert_state("scan", false, "root");
    expect_gap("mkdir -p tree/e");
    model_assert_follows("e");
    expect_gap("truncate -s 8M image; mkfs.ext4 -q image; mount -o loop image tree; mkdir tree/f");
    model_assert_follows("f");

    /* The same handles come back, without their marks; and a scan gets there first. */
    model_stall();
    yard_shell("umount tree; mount -o loop image tree");
    feed_watch(model.feed, "");
    model_resume();
    model_settle();
    assert_int_not_equal(model.gaps, 0);
    model_assert_follows("f");
    expect_gap("umount tree");
}

static void a_root_that_goes_and_returns_is_followed_again(void **state)
{
    (void)state;
    model_with_each_feed(moving_root);
}

static void file_systems_that_hide_changes_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"2 1 0:9 / /srv rw - nfs4 host:/ rw", "/srv/a b is on nfs4"},
        {"2 1 0:9 / /srv/a\\040b/in rw shared:1 - fuse.sshfs x rw", "b/in is on fuse.sshfs"},
        {"2 1 0:9 / /srv/a\\040bc rw - cifs x rw", NULL},
        {"2 1 0:9 / /srv rw - 9p x rw\n3 2 0:8 / /srv/a\\040b rw - xfs x rw", NULL},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *table = g_strconcat("1 0 8:1 / / rw - ext4 x rw\n", cases[i][0], NULL);
        struct tree_mounts mounts = tree_mounts_parse(table, "/srv/a b");

        if (cases[i][1])
            assert_true(mounts.reason && strstr(mounts.reason, cases[i][1]));
        else
            assert_null(mounts.reason);
        tree_mounts_clear(&mounts);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        model_test(an_overflow_is_a_gap_that_one_scan_mends),
        model_test(limits_are_named_until_they_are_mended),
        model_test(a_user_gets_inotify_and_may_meet_shut_directories),
        model_test(no_feed_still_answers_a_flush),
        model_test(nested_mounts_are_followed_or_named),
        model_test(a_root_that_goes_and_returns_is_followed_again),
        cmocka_unit_test(file_systems_that_hide_changes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
