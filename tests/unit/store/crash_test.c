/* A kill, a user's write or a power cut between any two system calls of a landing. */
#include "tests/unit/store/yard.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

enum {
    NEW,
    REPLACE,
    FOREIGN,
    TREE,
    OBSTACLE,
    LINK,
    OPS,
};

/* What the engine would have in its catalog. Shared with the child. */
static struct {
    struct store_op ops[OPS];
    size_t count;
    bool recorded;
    bool acknowledged;
} * intent;

static bool passes_for_nfs;

/* Takes the place of the C library's. */
int fstatfs(int fildes, struct statfs *buf)
{
    int result = (int)syscall(SYS_fstatfs, fildes, buf);
    if (passes_for_nfs)
        buf->f_type = NFS_SUPER_MAGIC;
    return result;
}

static const char *long_key(void)
{
    static char key[256];
    return memset(key, 'k', sizeof(key) - 1);
}

static void land_intent(void)
{
    size_t count = intent->count;
    struct store_op ops[OPS];
    memcpy(ops, intent->ops, sizeof(ops));
    struct store_op **pointers = yard_pointers(ops, count);
    yard.calls->stage(yard.store, pointers, count);
    yard.calls->prepare(yard.store, pointers, count);
    for (size_t i = 0; i < count; i++)
        intent->ops[i].landed = ops[i].landed;
    intent->recorded = true;
    yard.calls->commit(yard.store, pointers, count);
    yard.calls->flush(yard.store, pointers, count);
    for (size_t i = 0; i < count; i++) {
        intent->ops[i].error = ops[i].error;
        intent->ops[i].landed = ops[i].landed;
    }
    intent->acknowledged = true;
    yard.calls->release(yard.store, pointers, count);
}

static void set_scene(void)
{
    yard_empty();
    assert_return_code(mkdir("tree", 0755), errno);
    yard_write("tree/leaf", "leaf");
    yard_write("replaced", "judged");
    yard_write(long_key(), "foreign");
    yard_write("obstacle", "obstacle");
    yard_write("linked", "judged");
    yard_write("original", "new");
    *intent = (typeof(*intent)){
        .ops = {yard_put("made/new", "new"), yard_put("replaced", "new"),
                yard_put(long_key(), "new"), yard_put("tree", "new"),
                yard_put("obstacle/new", "new"), yard_link("linked", "original")},
        .count = OPS,
    };
    intent->ops[FOREIGN].keep_displaced = true;
    intent->ops[OBSTACLE].clear_path = true;
}

static void assert_tree_is_sound(void)
{
    yard_assert_no_litter();
    assert_true(yard_holds("replaced", "judged") || yard_holds("replaced", "new"));
    assert_true(yard_holds("linked", "judged") || yard_holds("linked", "new"));
    assert_int_equal(yard_count_files(".", "foreign"), 1);
    assert_int_equal(yard_count_files(".", "leaf"), 1);
    assert_int_equal(yard_count_files(".", "obstacle"), 1);
    unsigned displaced = !yard_holds(long_key(), "foreign") + !yard_holds("tree/leaf", "leaf") +
                         !yard_holds("obstacle", "obstacle");
    assert_int_equal(yard_count_files(".spate/conflicts", NULL), displaced);
}

static void assert_ops_tell_the_truth(void)
{
    const char *displaced[OPS] = {[FOREIGN] = "foreign", [TREE] = "leaf", [OBSTACLE] = "obstacle"};
    for (size_t i = 0; i < OPS; i++) {
        struct store_op *op = &intent->ops[i];
        if (yard_holds(op->key, "new"))
            yard_assert_landed(op);
        else
            assert_int_equal(op->error, -ECANCELED);
        bool kept = displaced[i] && yard_count_files(".spate/conflicts", displaced[i]) == 1;
        assert_int_equal(op->kept_as != NULL, kept);
        if (kept)
            assert_int_equal(yard_count_files(op->kept_as, displaced[i]), 1);
        g_free(op->kept_as);
    }
}

static void recover_and_check(bool catalog_lost)
{
    size_t count = intent->recorded && !intent->acknowledged && !catalog_lost ? OPS : 0;
    g_autofree struct store_op **pointers = yard_pointers(intent->ops, OPS);
    assert_int_equal(yard.calls->recover(yard.store, pointers, count), 0);
    assert_tree_is_sound();
    if (count > 0)
        assert_ops_tell_the_truth();
    for (size_t i = 0; intent->acknowledged && i < OPS; i++)
        assert_true(yard_holds(intent->ops[i].key, "new"));
}

static void kill_at_every_call(unsigned lacking, bool catalog_lost)
{
    yard_on_tmpfs();
    pid_t child = 1;
    for (unsigned calls = 0; child; calls++) {
        set_scene();
        child = yard_run_until(land_intent, lacking, calls);
        assert_true(yard_exists("replaced") && yard_exists(long_key()));
        if (child)
            yard_kill(child);
        recover_and_check(catalog_lost);
    }
    assert_true(intent->acknowledged);
}

static void a_kill_loses_nothing(void **state)
{
    (void)state;
    kill_at_every_call(0, false);
}

static void a_kill_loses_nothing_without_the_catalog(void **state)
{
    (void)state;
    kill_at_every_call(LACKS_UNNAMED_FILES, true);
}

static void a_kill_loses_nothing_without_exchange(void **state)
{
    (void)state;
    kill_at_every_call(LACKS_RENAME_FLAGS, false);
}

/* The journal is committed first, or every cut before the flush would look the same. */
static void cut_power_often(void (*set)(void), void (*check)(void), unsigned step)
{
    yard_on_ext4("");
    pid_t child = 1;
    for (unsigned calls = 0; child; calls += step) {
        set();
        yard_shell("sync -f .");
        child = yard_run_until(land_intent, 0, calls);
        if (child)
            yard_shell("touch ../commit$$; sync ../commit$$");
        yard_cut_power();
        if (child)
            yard_kill(child);
        yard_restore_power();
        check();
    }
}

static void recover_with_catalog(void)
{
    recover_and_check(false);
}

static void a_power_cut_loses_nothing(void **state)
{
    (void)state;
    cut_power_often(set_scene, recover_with_catalog, 7);
}

static void what_was_flushed_survives_a_power_cut(void **state)
{
    (void)state;
    yard_on_ext4("");
    for (unsigned count = 1; count <= 100; count *= 100) {
        g_autofree struct store_op *ops = g_new(struct store_op, count);
        g_autoptr(GStringChunk) keys = g_string_chunk_new(4096);
        for (unsigned i = 0; i < count; i++) {
            g_autofree char *key = g_strdup_printf("%u/made/%u", count, i);
            ops[i] = yard_put(g_string_chunk_insert(keys, key), "new");
        }
        assert_int_equal(yard_land(ops, count), 0);
        yard_cut_power();
        yard_restore_power();
        for (unsigned i = 0; i < count; i++)
            assert_true(yard_holds(ops[i].key, "new"));

        yard_stage(ops, count);
        yard_cut_power();
        g_autofree struct store_op **pointers = yard_pointers(ops, count);
        yard.calls->prepare(yard.store, pointers, count);
        assert_int_not_equal(ops[0].error, 0);
        yard.calls->release(yard.store, pointers, count);
        yard_restore_power();
    }
    yard_write("seeded", "seed");
    struct store_op adoption = yard_adopt("seeded", 0600);
    assert_int_equal(yard_land(&adoption, 1), 0);
    yard_cut_power();
    yard_restore_power();
    assert_true(yard_holds("seeded", "seed"));
    yard_assert_mode("seeded", 0600);
}

enum {
    MOVE_TO_FREE,
    MOVE_OVER,
    MOVE_OVER_FOREIGN,
    REMOVE,
    REMOVE_LINKED,
    BECOME_DIRECTORY,
};

static void set_moving_scene(void)
{
    yard_empty();
    assert_return_code(mkdir("from", 0755) | mkdir("to", 0755), errno);
    const char *files[][2] = {{"from/0", "0"},    {"from/1", "1"},     {"from/2", "2"},
                              {"to/1", "judged"}, {"to/2", "foreign"}, {"gone", "deleted"},
                              {"twin", "shared"}, {"flat", "flat"}};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        yard_write(files[i][0], files[i][1]);
    assert_return_code(link("twin", "other"), errno);
    *intent = (typeof(*intent)){
        .ops = {yard_move("to/made/0", "from/0"), yard_move("to/1", "from/1"),
                yard_move("to/2", "from/2"), yard_remove("gone"), yard_remove("twin"),
                yard_directory("flat", 0755)},
        .count = OPS,
    };
    intent->ops[MOVE_OVER_FOREIGN].keep_displaced = true;
    intent->ops[BECOME_DIRECTORY].deletes_displaced = true;
}

static void assert_moves_are_whole(void)
{
    for (size_t i = MOVE_TO_FREE; i <= MOVE_OVER_FOREIGN; i++) {
        const struct store_op *op = &intent->ops[i];
        const char *text = op->link_key + strlen("from/");
        assert_int_equal(yard_count_files(".", text), 1);
        assert_int_equal(yard_holds(op->link_key, text), !yard_holds(op->key, text));
        if (intent->recorded)
            assert_int_equal(op->error, yard_exists(op->link_key) ? -ECANCELED : 0);
        if (!yard_exists(op->link_key)) {
            yard_assert_landed(op);
            yard_assert_mode(op->key, 0640);
        }
    }
    assert_true(yard_holds("to/1", "judged") || yard_holds("to/1", "1"));
    assert_int_equal(yard_count_files(".", "foreign"), 1);
    assert_int_equal(yard_count_files(".spate/conflicts", NULL), yard_holds("to/2", "2"));
    assert_true(yard_exists("to/2"));
}

static void assert_removals_are_whole(void)
{
    assert_int_equal(yard_count_files(".spate/history", "deleted"), !yard_exists("gone"));
    assert_int_equal(yard_count_files(".spate/history", "flat"), !yard_holds("flat", "flat"));
    assert_int_equal(yard_count_files(".spate/history", "shared") > 0, !yard_exists("twin"));
    for (size_t i = REMOVE; intent->recorded && i <= REMOVE_LINKED; i++) {
        assert_int_equal(intent->ops[i].error, yard_exists(intent->ops[i].key) ? -ECANCELED : 0);
        assert_int_equal(intent->ops[i].landed.type, ITEM_ABSENT);
    }
}

static void recover_moves_and_check(void)
{
    g_autofree struct store_op **pointers = yard_pointers(intent->ops, OPS);
    size_t count = intent->recorded && !intent->acknowledged ? OPS : 0;
    assert_int_equal(yard.calls->recover(yard.store, pointers, count), 0);
    yard_assert_no_litter();
    assert_moves_are_whole();
    assert_removals_are_whole();
    for (size_t i = 0; i < OPS; i++) {
        assert_true(!intent->acknowledged || intent->ops[i].error == 0);
        g_free(intent->ops[i].kept_as);
    }
}

static void kill_moves_at_every_call(unsigned lacking)
{
    pid_t child = 1;
    for (unsigned calls = 0; child; calls++) {
        set_moving_scene();
        child = yard_run_until(land_intent, lacking, calls);
        assert_true((lacking & LACKS_HARD_LINKS) || (yard_exists("to/1") && yard_exists("to/2")));
        if (child)
            yard_kill(child);
        recover_moves_and_check();
    }
    assert_true(intent->acknowledged);
}

static void a_kill_leaves_moves_and_removals_done_or_undone(void **state)
{
    (void)state;
    yard_on_tmpfs();
    kill_moves_at_every_call(0);
    kill_moves_at_every_call(LACKS_HARD_LINKS | LACKS_RENAME_FLAGS);
}

static void a_kill_loses_nothing_on_remote_storage(void **state)
{
    (void)state;
    passes_for_nfs = true;
    kill_at_every_call(LACKS_UNNAMED_FILES | LACKS_RENAME_FLAGS, false);
    kill_moves_at_every_call(LACKS_UNNAMED_FILES | LACKS_RENAME_FLAGS);
    passes_for_nfs = false;
    assert_true(yard.store->is_remote && yard_exists(".spate/shards/1"));
}

static void a_remote_root_is_still_verified(void **state)
{
    (void)state;
    passes_for_nfs = true;
    yard_on_tmpfs();
    struct store_op ops[] = {yard_put("first", "new"), yard_put("second", "new")};
    assert_int_equal(yard_land(&ops[0], 1), 0);
    yard_shell(
        "echo spate replica 1 $(cat /proc/sys/kernel/random/uuid) > mark; mv mark .spate/identity");
    assert_int_equal(yard_land(&ops[1], 1), -ENOMEDIUM);
    passes_for_nfs = false;
}

static void a_power_cut_leaves_moves_and_removals_done_or_undone(void **state)
{
    (void)state;
    cut_power_often(set_moving_scene, recover_moves_and_check, 13);
}

static void a_move_or_removal_loses_no_write(void **state)
{
    (void)state;
    yard_on_tmpfs();
    for (int scene = 0; scene < 4; scene++) {
        for (unsigned calls = 0;; calls++) {
            yard_empty();
            yard_write("from", "moving");
            if (scene > 0)
                yard_write("to", "judged");
            *intent = (typeof(*intent)){
                .ops = {scene == 3 ? yard_remove("to") : yard_move("to", "from")}, .count = 1};
            pid_t child = yard_run_until(land_intent, 0, calls);
            if (!child)
                break;
            yard_write("draft", "user");
            assert_return_code(rename("draft", scene < 2 ? "from" : "to"), errno);
            yard_resume(child);
            struct item found = yard_item("to");
            assert_int_equal(yard_count_files(".", "user"), 1);
            assert_int_equal(yard_count_files(".spate/history", "user"), 0);
            assert_false(intent->ops[0].error == 0 &&
                         item_matches(&intent->ops[0].landed, &found) && yard_holds("to", "user"));
            yard_assert_no_litter();
        }
    }
}

static void race_at_every_call(bool exists, bool by_rename)
{
    for (unsigned calls = 0;; calls++) {
        yard_empty();
        if (exists) {
            yard_write("file", "old!");
            assert_return_code(utimensat(AT_FDCWD, "file", (struct timespec[2]){0}, 0), errno);
        }
        *intent = (typeof(*intent)){.ops = {yard_put("file", "new!")}, .count = 1};
        pid_t child = yard_run_until(land_intent, 0, calls);
        if (!child)
            break;
        yard_write(by_rename ? "draft" : "file", "user");
        if (by_rename)
            assert_return_code(rename("draft", "file"), errno);
        yard_resume(child);

        struct item found = yard_item("file");
        assert_int_equal(intent->ops[0].error, 0);
        assert_int_equal(yard_count_files(".", "user"), 1);
        assert_int_equal(item_matches(&intent->ops[0].landed, &found), yard_holds("file", "new!"));
        assert_int_equal(yard_count_files(".spate/conflicts", NULL), yard_holds("file", "new!"));
        yard_assert_no_litter();
    }
}

static void a_users_write_is_never_lost(void **state)
{
    (void)state;
    yard_on_tmpfs();
    race_at_every_call(true, false);
    race_at_every_call(true, true);
    race_at_every_call(false, false);
}

static void an_adoption_hides_no_write(void **state)
{
    (void)state;
    yard_on_tmpfs();
    for (unsigned calls = 0;; calls++) {
        yard_write("file", "old!");
        assert_int_equal(yard_describe("file").error, 0);
        *intent = (typeof(*intent)){.ops = {yard_adopt("file", 0600)}, .count = 1};
        pid_t child = yard_run_until(land_intent, 0, calls);
        if (!child)
            break;
        /* Without O_NONBLOCK this would wait for the child, which is stopped. */
        int fd = open("file", O_WRONLY | O_NONBLOCK);
        bool written = fd >= 0 && write(fd, "user", 4) == 4 && close(fd) == 0;
        yard_resume(child);
        struct item found = yard_item("file");
        assert_int_equal(intent->ops[0].error == 0 && item_matches(&intent->ops[0].landed, &found),
                         !written);
    }
}

static void an_adoption_is_recovered_unless_written_to(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("echo x | tee done undone written > /dev/null; touch -d @9 written");
    struct store_op ops[] = {yard_adopt("done", 0600), yard_adopt("undone", 0600),
                             yard_adopt("written", 0600), yard_directory("", 0755)};
    struct store_op first = ops[0];
    assert_int_equal(yard_land(&first, 1), 0);
    yard_write("written", "y\n");
    g_autofree struct store_op **pointers = yard_pointers(ops, 4);
    assert_int_equal(yard.calls->recover(yard.store, pointers, 4), 0);
    yard_assert_landed(&ops[0]);
    yard_assert_landed(&ops[1]);
    assert_int_equal(ops[2].error, -ECANCELED);
    assert_int_equal(ops[3].error, -ECANCELED);
}

int main(void)
{
    intent = mmap(NULL, sizeof(*intent), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const struct CMUnitTest tests[] = {
        yard_test(a_kill_loses_nothing),
        yard_test(a_kill_loses_nothing_without_the_catalog),
        yard_test(a_kill_loses_nothing_without_exchange),
        yard_test(a_power_cut_loses_nothing),
        yard_test(what_was_flushed_survives_a_power_cut),
        yard_test(a_kill_leaves_moves_and_removals_done_or_undone),
        yard_test(a_power_cut_leaves_moves_and_removals_done_or_undone),
        yard_test(a_move_or_removal_loses_no_write),
        yard_test(a_kill_loses_nothing_on_remote_storage),
        yard_test(a_remote_root_is_still_verified),
        yard_test(a_users_write_is_never_lost),
        yard_test(an_adoption_hides_no_write),
        yard_test(an_adoption_is_recovered_unless_written_to),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
