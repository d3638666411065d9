/* Keeping, restoring and expiring, by a clock that the tests turn. */
#include "controlplane/store/xattrs.h"
#include "tests/unit/store/yard.h"

#include <stdio.h>
#include <sys/syscall.h>

enum {
    HOUR = 3600,
    DAY = 24 * HOUR,
    START = 500000 * HOUR,
    PERIODS = 8,
    BATCH = 6,
};

static _Atomic int64_t now;

/* Takes the place of GLib's. */
gint64 g_get_real_time(void)
{
    return now * G_USEC_PER_SEC;
}

static atomic_bool loses_log;

/* Takes the place of the C library's. What a failed sync was to write is gone, and it fails once.
 */
int fdatasync(int fildes)
{
    g_autofree char *link = loses_log ? g_strdup_printf("/proc/self/fd/%d", fildes) : NULL;
    g_autofree char *path = link ? g_file_read_link(link, NULL) : NULL;
    if (!path || !strstr(path, "/journal/"))
        return (int)syscall(SYS_fdatasync, fildes);
    off_t length = lseek(fildes, 0, SEEK_END);
    loses_log = ftruncate(fildes, 0) < 0 || ftruncate(fildes, length) < 0;
    errno = EIO;
    return -1;
}

static void keep_for(uint64_t seconds)
{
    yard.keep_seconds = seconds;
    yard_reopen(true, false);
    assert_int_equal(yard.calls->recover(yard.store, NULL, 0), 0);
}

static void begin_keeping(void)
{
    now = START - 1;
    keep_for(2 * DAY);
}

static void land(struct store_op op)
{
    assert_int_equal(yard_land(&op, 1), 0);
}

static void expire_all(void)
{
    int result;
    while ((result = yard.calls->expire(yard.store)) == 1)
        continue;
    assert_int_equal(result, 0);
}

static char *new_destination(void)
{
    static atomic_uint serial;
    return g_strdup_printf("%s/out/%d-%u", yard.base, getpid(), serial++);
}

/* Gives the error's text, or NULL. */
static char *try_restore(const char *prefix, int64_t at, const char *to)
{
    struct store *store = yard_open(true, false);
    struct store_restored restored;
    g_autoptr(GError) error = NULL;
    atomic_bool cancelled = false;
    bool done = store->calls->restore(store, prefix, at, to, &cancelled, &restored, &error);
    store->calls->close(store);
    return done ? NULL : g_strdup(error->message);
}

static void assert_restores(const char *prefix, int64_t at, const char *snapshot)
{
    g_autofree char *to = new_destination();
    g_autofree char *error = try_restore(prefix, at, to);
    if (error)
        fail_msg("%s", error);
    g_autofree char *found = yard_snapshot(to);
    assert_string_equal(found, snapshot);
}

static void assert_refused(const char *prefix, int64_t at, const char *to, const char *words)
{
    g_autofree char *fresh = new_destination();
    g_autofree char *error = try_restore(prefix, at, to ? to : fresh);
    if (!error || !strstr(error, words))
        fail_msg("expected '%s', got '%s'", words, error ? error : "success");
}

static void yesterdays_tree_comes_back_after_ransomware(void **state)
{
    (void)state;
    yard_on_tmpfs();
    begin_keeping();
    yard_shell("mkdir -p papers/empty; echo a > papers/a; echo b > papers/b; ln papers/b papers/c;"
               "echo d > d; truncate -s 1M d; echo e >> d; ln -s d link; chmod 750 papers");
    g_autofree char *tree = yard_snapshot(".");
    g_autofree char *papers = yard_snapshot("papers");
    now = START + DAY;
    land(yard_put("papers/a", "cipher"));
    land(yard_move("papers/a.locked", "papers/a"));
    land(yard_move("papers/b.locked", "papers/b"));
    land(yard_put("papers/b.locked", "cipher"));
    land(yard_put("d.locked", "cipher"));
    land(yard_remove("d"));
    land(yard_adopt("papers/c", 0400));
    land(yard_remove("papers/empty"));
    land(yard_directory("papers", 0700));
    expire_all();
    assert_restores("", START + 5, tree);
    assert_restores("papers/", now, papers);
    g_autofree char *to = new_destination();
    assert_null(try_restore("papers/a", now, to));
    assert_int_equal(yard_count_files(to, "a\n"), 1);
}

static void a_full_disk_ends_a_restore_and_leaves_no_part_of_a_file(void **state)
{
    (void)state;
    yard_needs_root();
    yard_on_tmpfs();
    begin_keeping();
    yard_shell("for i in $(seq 100); do seq 10000 > file$i; done;"
               "mkdir ../small; mount -t tmpfs -o size=2M small ../small");
    g_autofree char *tree = yard_snapshot(".");
    g_autofree char *to = g_strconcat(yard.base, "/small/out", NULL);
    now = START + HOUR;
    assert_refused("", now, to, "cannot restore 'file");
    yard_shell("for file in ../small/out/*; do cmp $file file1 || exit 1; done; umount ../small");
    assert_restores("", now, tree);
}

static void only_what_a_moment_held_takes_room(void **state)
{
    (void)state;
    yard_on_tmpfs();
    begin_keeping();
    land(yard_put("busy", "first"));
    land(yard_put("moving", "moving"));
    now = START;
    for (int i = 0; i < 5; i++)
        land(yard_put("busy", "later"));
    land(yard_move("moved", "moving"));
    assert_int_equal(yard_count_files(".spate/history", NULL), 1);
    assert_int_equal(yard_count_files(".spate/history", "first"), 1);
    assert_int_equal(yard_stat("moved").st_nlink, 1);
}

static void history_expires_and_no_sooner(void **state)
{
    (void)state;
    yard_on_tmpfs();
    begin_keeping();
    yard_shell("echo old > file; ln file twin");
    g_autofree char *tree = yard_snapshot(".");
    now = START + 10;
    land(yard_put("file", "new"));
    now = START + 2 * DAY + HOUR - 1;
    expire_all();
    assert_restores("", START, tree);
    now++;
    expire_all();
    assert_int_equal(yard_count_files(".spate", NULL), 2);
    keep_for(9 * DAY);
    assert_refused("", START, NULL, "before the history");
}

static void deleted_content_is_kept_for_a_day(void **state)
{
    (void)state;
    yard_on_tmpfs();
    now = START;
    land(yard_put("deep/file", "overwritten"));
    land(yard_put("deep/file", "deleted"));
    land(yard_remove("deep/file"));
    yard_shell("cd .spate/history/*/deep; mkdir more; cd more; seq 5000 | xargs touch");
    now += DAY;
    expire_all();
    assert_int_equal(yard_count_files(".spate", "deleted"), 1);
    assert_int_equal(yard_count_files(".spate", "overwritten"), 0);
    assert_refused("", START, NULL, ".spate/history");
    now++;
    assert_int_equal(yard.calls->expire(yard.store), 1);
    expire_all();
    assert_return_code(rmdir(".spate/history"), errno);
}

static void each_removal_of_a_batch_is_kept_under_its_own_path(void **state)
{
    (void)state;
    yard_on_tmpfs();
    begin_keeping();
    yard_shell("mkdir -p a/b ab; for key in a/1 a/b/2 a/3 ab/4 5; do echo $key > $key; done");
    g_autofree char *tree = yard_snapshot(".");
    now = START;
    struct store_op ops[] = {yard_remove("a/1"), yard_remove("a/b/2"), yard_remove("a/3"),
                             yard_remove("ab/4"), yard_remove("5")};
    assert_int_equal(yard_land(ops, G_N_ELEMENTS(ops)), 0);
    yard_shell("cd .spate/history/*; for key in a/1 a/b/2 a/3 ab/4 5; do "
               "grep -qx $key $key || exit 1; done");
    assert_restores("", START, tree);
}

static void what_cannot_be_restored_is_refused(void **state)
{
    (void)state;
    yard_on_tmpfs();
    begin_keeping();
    land(yard_put("file", "0"));
    for (now = START; now < START + 3 * HOUR; now += HOUR)
        land(yard_put("file", "1"));
    assert_refused("", START - 1, NULL, "give that time or a later one");
    assert_refused("", -5, NULL, "before the history");
    assert_refused("", now + 1, NULL, "future");
    assert_refused("nothing", START, NULL, "had no 'nothing'");
    assert_refused("../root", START, NULL, "had no");
    assert_false(yard_exists("../out"));
    assert_refused("", START, yard.base, "in use");
    assert_refused("", START, "new/inner", "inside the replica");
    yard_shell("rm $(grep -rl 0 .spate/history)");
    assert_refused("", START, NULL, "lacks 1 of its files, such as 'file'");
    yard_shell("mv .spate/journal/%d ..", START + HOUR);
    assert_refused("", START, NULL, "gap");
    yard_shell("head -c 70 ../%d > .spate/journal/%d", START + HOUR, START + HOUR);
    assert_refused("", START, NULL, "damaged");
    yard_shell("sed -i 's/journal 1/journal 2/' .spate/journal/moments");
    assert_refused("", START, NULL, "newer version");
    keep_for(DAY);
    struct store_op op = yard_put("file", "2");
    assert_int_equal(yard_land(&op, 1), -EPROTONOSUPPORT);
}

static void a_time_without_keeping_ends_the_history(void **state)
{
    (void)state;
    yard_on_tmpfs();
    begin_keeping();
    now = START + 1;
    land(yard_put("file", "kept"));
    keep_for(0);
    land(yard_put("other", "unrecorded"));
    keep_for(DAY);
    g_autofree char *tree = yard_snapshot(".");
    now = START + HOUR;
    land(yard_remove("other"));
    assert_refused("", START, NULL, "before the history");

    yard.keep_every_seconds = 7;
    keep_for(DAY);
    now += 20;
    g_autofree char *later = yard_snapshot(".");
    land(yard_remove("file"));
    assert_restores("", START + HOUR, tree);
    assert_restores("", now, later);

    yard_shell("rm -r .spate/journal");
    land(yard_put("file", "goes on"));
    assert_refused("", now, NULL, "no moment to restore yet: wait until then");
}

static void keep_and_restore_closed_directories(void)
{
    begin_keeping();
    struct store_op scene[] = {yard_put("a/b/file", "one"), yard_put("a/stays", "two"),
                               yard_directory("a/b", 0500), yard_directory("a", 0)};
    assert_int_equal(yard_land(scene, 4), 0);
    now = START;
    land(yard_put("a/b", "flat"));
    assert_null(try_restore("", now, "../out/user"));
    yard_assert_mode("a", 0);
    yard_assert_mode("../out/user/a", 0);
    yard_shell("cd ../out/user; chmod 700 a; grep -q one a/b/file; grep -q two a/stays");
    yard_assert_mode("../out/user/a/b", 0500);
}

static void a_daemon_without_root_restores_closed_directories(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("mkdir -m 777 ../out");
    yard_as_user(keep_and_restore_closed_directories);
}

static const char *random_key(GRand *random)
{
    static const char *const keys[] = {"a",     "b",   "c",   "a/a", "a/b", "b/a", "b/b", "a/a/a",
                                       "a/a/b", "d/a", "d/b", "d/c", "d/d", "e",   "f"};
    return keys[g_rand_int_range(random, 0, G_N_ELEMENTS(keys))];
}

static struct store_op random_kind(GRand *random, const char *text)
{
    const char *key = random_key(random);
    struct store_op op = yard_put(key, text);
    switch (g_rand_int_range(random, 0, 12)) {
    case 0:
        return yard_directory(g_rand_int_range(random, 0, 8) ? key : "", 0755);
    case 1:
    case 2:
        return yard_link(key, random_key(random));
    case 3:
    case 4:
        return yard_move(key, random_key(random));
    case 5:
        return yard_adopt(key, 0755);
    case 6:
    case 7:
        return yard_remove(key);
    case 8:
        op.attributes.type = g_rand_boolean(random) ? ITEM_SYMLINK : ITEM_FIFO;
        op.content.length *= op.attributes.type == ITEM_SYMLINK;
        return op;
    default:
        return op;
    }
}

/* Many of the ops fail, or clash with each other. */
static void land_random_batch(GRand *random)
{
    struct store_op ops[BATCH];
    char texts[BATCH][16];
    g_autoptr(GByteArray) xattrs = g_byte_array_new();
    snprintf(texts[0], sizeof(texts[0]), "%u", g_rand_int(random));
    xattrs_pack(&(struct xattr){"user.note", {(uint8_t *)texts[0], strlen(texts[0])}}, 1, xattrs);
    for (size_t i = 0; i < BATCH; i++) {
        snprintf(texts[i], sizeof(texts[i]), "%u", g_rand_int(random));
        ops[i] = random_kind(random, texts[i]);
        ops[i].attributes.mode = 0700 | g_rand_int_range(random, 0, 0100);
        ops[i].attributes.modified.tv_sec += g_rand_int_range(random, 0, 1000);
        ops[i].attributes.owner += geteuid() == 0 ? g_rand_int_range(random, 0, 3) : 0;
        ops[i].clear_path = g_rand_boolean(random);
        ops[i].deletes_displaced = g_rand_boolean(random);
        if (g_rand_boolean(random))
            ops[i].xattrs = (struct bytes){xattrs->data, xattrs->len};
    }
    yard_land(ops, BATCH);
}

static void restore_random_histories(uint32_t seeds)
{
    for (uint32_t seed = 1; seed <= seeds; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GPtrArray) trees = g_ptr_array_new_with_free_func(g_free);
        yard_empty();
        begin_keeping();
        for (int period = -1; period < PERIODS; period++) {
            if (period >= 0)
                g_ptr_array_add(trees, yard_snapshot("."));
            for (int batch = g_rand_int_range(random, 0, 8); batch > 0; batch--) {
                now = MAX(now, START + period * HOUR + g_rand_int_range(random, 0, HOUR));
                land_random_batch(random);
                if (g_rand_int_range(random, 0, 10) == 0)
                    keep_for(2 * DAY);
            }
        }
        now = START + 2 * DAY + 2 * HOUR * (seed % 2);
        expire_all();
        for (int period = 2 * (seed % 2); period < PERIODS; period++)
            assert_restores("", START + period * HOUR + seed, trees->pdata[period]);
    }
}

static void every_moment_of_a_random_history_comes_back(void **state)
{
    (void)state;
    yard_on_tmpfs();
    restore_random_histories(60);
}

static void inode_numbers_that_are_used_again_mislead_nothing(void **state)
{
    (void)state;
    yard_on_ext4("");
    restore_random_histories(6);
}

static atomic_bool restoring;

static void *restore_in_thread(void *to)
{
    char *error = try_restore("", START, to);
    restoring = false;
    return error;
}

static void landings_do_not_disturb_a_restore(void **state)
{
    (void)state;
    yard_on_tmpfs();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 150; round++) {
        yard_empty();
        begin_keeping();
        for (int batch = 0; batch < 8; batch++)
            land_random_batch(random);
        g_autofree char *tree = yard_snapshot(".");
        g_autofree char *to = new_destination();
        now = START;
        restoring = true;
        GThread *thread = g_thread_new("restore", restore_in_thread, to);
        for (int batch = 0; restoring && batch < 40; batch++, now += HOUR / 3)
            land_random_batch(random);
        g_autofree char *error = g_thread_join(thread);
        assert_string_equal(error ? error : "", "");
        g_autofree char *found = yard_snapshot(to);
        assert_string_equal(found, tree);
    }
}

static struct store_op interrupted[4];

static void land_interrupted(void)
{
    yard_land(interrupted, G_N_ELEMENTS(interrupted));
}

static char *set_scene(void)
{
    yard_empty();
    begin_keeping();
    const char *keys[] = {"replaced", "moving", "taken", "gone", "adopted"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        yard_write(keys[i], keys[i]);
    assert_return_code(link("gone", "twin"), errno);
    assert_return_code(utimensat(AT_FDCWD, ".", (struct timespec[]){YARD_TIME, YARD_TIME}, 0),
                       errno);
    interrupted[0] = yard_put("replaced", "new");
    interrupted[1] = yard_move("taken", "moving");
    interrupted[2] = yard_remove("gone");
    interrupted[3] = yard_adopt("adopted", 0600);
    now = START;
    return yard_snapshot(".");
}

static void interrupt_and_restore(unsigned step, bool cut_power)
{
    pid_t child = 1;
    for (unsigned calls = 0; child; calls += step) {
        g_autofree char *tree = set_scene();
        if (cut_power)
            yard_shell("sync -f .");
        child = yard_run_until(land_interrupted, 0, calls);
        if (cut_power) {
            yard_shell("touch ../commit$$; sync ../commit$$");
            yard_cut_power();
        }
        if (child)
            yard_kill(child);
        if (cut_power)
            yard_restore_power();
        keep_for(DAY);
        assert_int_equal(yard.calls->restore_directory(yard.store, "", 0755, YARD_TIME), 0);
        now += HOUR;
        land(yard_put("taken", "later"));
        assert_restores("", START, tree);
    }
}

static void a_kill_at_any_call_leaves_the_history_whole(void **state)
{
    (void)state;
    yard_on_tmpfs();
    interrupt_and_restore(1, false);
}

static void a_power_cut_leaves_the_history_whole(void **state)
{
    (void)state;
    yard_on_ext4("");
    interrupt_and_restore(17, true);
}

static void half_a_record_is_cut_off(void **state)
{
    (void)state;
    yard_on_tmpfs();
    g_autofree char *tree = set_scene();
    land(interrupted[0]);
    yard_shell("head -c 30 .spate/journal/%d >> ../half; cat ../half >> .spate/journal/%d", START,
               START);
    keep_for(DAY);
    now += HOUR;
    land(interrupted[1]);
    assert_restores("", START, tree);
}

static void memos_whose_sync_failed_are_written_again(void **state)
{
    (void)state;
    yard_on_tmpfs();
    begin_keeping();
    yard_shell("echo a > a; echo b > b");
    g_autofree char *tree = yard_snapshot(".");
    struct store_op op = yard_put("a", "new");
    now = START + DAY;
    loses_log = true;
    assert_int_equal(yard_land(&op, 1), -EIO);
    land(yard_put("a", "new"));
    land(yard_put("b", "new"));
    assert_restores("", START + 5, tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        yard_test(yesterdays_tree_comes_back_after_ransomware),
        yard_test(a_full_disk_ends_a_restore_and_leaves_no_part_of_a_file),
        yard_test(only_what_a_moment_held_takes_room),
        yard_test(history_expires_and_no_sooner),
        yard_test(deleted_content_is_kept_for_a_day),
        yard_test(each_removal_of_a_batch_is_kept_under_its_own_path),
        yard_test(what_cannot_be_restored_is_refused),
        yard_test(a_time_without_keeping_ends_the_history),
        yard_test(a_daemon_without_root_restores_closed_directories),
        yard_test(every_moment_of_a_random_history_comes_back),
        yard_test(inode_numbers_that_are_used_again_mislead_nothing),
        yard_test(landings_do_not_disturb_a_restore),
        yard_test(a_kill_at_any_call_leaves_the_history_whole),
        yard_test(a_power_cut_leaves_the_history_whole),
        yard_test(half_a_record_is_cut_off),
        yard_test(memos_whose_sync_failed_are_written_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
