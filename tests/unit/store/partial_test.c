/* Puts that are interrupted, and what a later one goes on from. */
#include "dataplane/checksum.h"
#include "tests/unit/store/yard.h"

#include <sys/resource.h>

#define PARTIALS ".spate/partial"
#define CONTENT "$(ls -d " PARTIALS "/* | grep -v mark)"

enum {
    PIECE = 256 * 1024,
    SIZE = 16 * YARD_MIB + 100,
    PART = 3 * YARD_MIB + PIECE, /* inside a huge page */
};

static uint8_t content[SIZE];

static int make_content(void **state)
{
    (void)state;
    for (size_t at = 0; at < SIZE; at++)
        content[at] = (uint8_t)(at % 251 + 1);
    return 0;
}

static struct store_op begin_sized(const char *key, uint64_t edition, uint64_t size, bool sparse)
{
    struct store_op op = yard_large(key, size, sparse);
    op.edition.words[0] = edition;
    yard_stage(&op, 1);
    while (op.progress.offset > 0 && yard.calls->resume(yard.store, &op))
        continue;
    return op;
}

static struct store_op begin(const char *key, uint64_t edition)
{
    return begin_sized(key, edition, SIZE, false);
}

static void write_to(struct store_op *op, uint64_t end)
{
    for (uint64_t at = op->progress.offset; at < end; at += PIECE) {
        uint32_t length = MIN(PIECE, end - at);
        struct store_piece piece = {at, at + length, content + at, length, 1, {{at, length}}, NULL};
        yard.calls->write(yard.store, op, &piece, 1);
    }
    if (end < SIZE)
        op->progress = (struct checkpoint){end, checksum(0, content, end), true};
}

static void suspend(struct store_op *op)
{
    op->keeps_partial = true;
    yard.calls->release(yard.store, &op, 1);
}

static void leave_partial(const char *key, uint64_t edition, uint64_t end)
{
    struct store_op op = begin(key, edition);
    write_to(&op, end);
    assert_int_equal(op.error, 0);
    suspend(&op);
}

static int conclude(struct store_op *op)
{
    write_to(op, SIZE);
    yard.calls->finish(yard.store, op);
    yard_publish(op, 1);
    return op->error;
}

static void assert_no_partials(void)
{
    assert_int_equal(yard_count_files(PARTIALS, NULL), 0);
}

static void assert_lands_from(uint64_t offset)
{
    struct store_op op = begin("file", 1);
    g_autofree char *landed = NULL;
    size_t length;
    assert_int_equal(op.progress.offset, offset);
    assert_int_equal(op.progress.sum, checksum(0, content, offset));
    assert_int_equal(op.progress.is_unproven, offset > 0);
    assert_int_equal(conclude(&op), 0);
    yard_assert_landed(&op);
    assert_true(g_file_get_contents("file", &landed, &length, NULL));
    assert_true(length == SIZE && memcmp(landed, content, SIZE) == 0);
    assert_int_equal(yard_stat("file").st_nlink, 1);
    assert_no_partials();
    yard_assert_no_litter();
}

static void restart(void)
{
    yard_reopen(true, false);
    assert_int_equal(yard.calls->recover(yard.store, NULL, 0), 0);
}

static void interrupt_twice(void)
{
    leave_partial("file", 1, PART);
    leave_partial("file", 1, 2ULL * PART);
    restart();
    assert_lands_from(2ULL * PART);
}

static uint64_t bytes_read(void)
{
    g_autofree char *counts = NULL;
    assert_true(g_file_get_contents("/proc/self/io", &counts, NULL, NULL));
    return g_ascii_strtoull(counts + strlen("rchar: "), NULL, 10);
}

static bool is_read_back_when_taken_up(void)
{
    leave_partial("file", 1, PART);
    uint64_t before = bytes_read();
    struct store_op op = begin("file", 1);
    bool is_read_back = bytes_read() - before >= PART;
    assert_int_equal(conclude(&op), 0);
    return is_read_back;
}

static void interrupt_with_few_descriptors(void)
{
    yard_lack(LACKS_UNNAMED_FILES | LACKS_RENAME_FLAGS | LACKS_HARD_LINKS);
    assert_return_code(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}), errno);
    assert_true(is_read_back_when_taken_up());
    assert_return_code(unlink("file"), errno);
    interrupt_twice();
}

static void a_put_goes_on_where_it_was_left(void **state)
{
    (void)state;
    yard_on_tmpfs();
    assert_false(is_read_back_when_taken_up());
    assert_return_code(unlink("file"), errno);
    interrupt_twice();
    assert_return_code(unlink("file"), errno);
    yard_in_child(interrupt_with_few_descriptors);
}

static void die(void)
{
    _exit(0);
}

static void checkpoint_and_write_on(struct store_op *op)
{
    write_to(op, PART);
    assert_int_equal(yard.calls->checkpoint(yard.store, op, &op->progress), 0);
    write_to(op, 2ULL * PART);
}

static void crash_after_a_checkpoint(void)
{
    struct store_op op = begin("file", 1);
    checkpoint_and_write_on(&op);
    die();
}

static void crash_before_the_commit(void)
{
    struct store_op op = begin("file", 1);
    checkpoint_and_write_on(&op);
    write_to(&op, SIZE);
    yard.calls->finish(yard.store, &op);
    die();
}

static void a_power_cut_loses_only_what_followed_the_checkpoint(void **state)
{
    (void)state;
    void (*const crashes[])(void) = {crash_after_a_checkpoint, crash_before_the_commit};
    yard_on_ext4("");
    for (size_t i = 0; i < G_N_ELEMENTS(crashes); i++) {
        yard_in_child(crashes[i]);
        yard_cut_power();
        yard_restore_power();
        restart();
        assert_lands_from(PART);
    }
}

static void what_was_tampered_with_is_not_resumed(void **state)
{
    (void)state;
    const char *const damages[] = {
        "printf x | dd of=" CONTENT " bs=1 seek=3000000 conv=notrunc status=none",
        "truncate -s 1M " CONTENT,
        "f=" CONTENT "; truncate -s 1M $f; truncate -s 16M $f",
        "rm " CONTENT,
        "f=" CONTENT "; rm $f; mkfifo $f",
        "ln -f " CONTENT " ../backup",
        "rm -r " PARTIALS,
    };
    yard_on_tmpfs();
    for (size_t i = 0; i < G_N_ELEMENTS(damages); i++) {
        leave_partial("file", 1, PART);
        yard_shell("%s", damages[i]);
        assert_lands_from(0);
    }
}

static void a_start_removes_what_cannot_be_resumed(void **state)
{
    (void)state;
    const char *const damages[] = {
        "sed -i 's/partial 1/partial 2/' " PARTIALS "/*.mark",
        "sed -i s/file/fill/ " PARTIALS "/*.mark",
        "truncate -s 30 " PARTIALS "/*.mark",
        "rm " PARTIALS "/*.mark",
        "rm " CONTENT,
        "touch -d '8 days ago' " PARTIALS "/*.mark",
    };
    yard_on_tmpfs();
    for (size_t i = 0; i < G_N_ELEMENTS(damages); i++) {
        leave_partial("file", 1, PIECE);
        yard_shell("%s", damages[i]);
        restart();
        assert_no_partials();
    }
    leave_partial("file", 1, PART);
    yard_shell("touch -d '6 days ago' " PARTIALS "/*");
    restart();
    assert_lands_from(PART);
}

static void what_is_tampered_with_on_its_way_does_not_land(void **state)
{
    (void)state;
    const char *const damages[] = {
        "sleep 0.02; printf x | dd of=" CONTENT " conv=notrunc status=none",
        "truncate -s 1M " CONTENT,
        "rm " CONTENT,
        "f=" CONTENT "; rm $f; truncate -s 16777316 $f",
    };
    yard_on_tmpfs();
    for (size_t i = 0; i < G_N_ELEMENTS(damages); i++) {
        struct store_op op = begin("file", 1);
        write_to(&op, PART);
        yard_shell("%s", damages[i]);
        assert_int_equal(conclude(&op), -ESTALE);
        assert_false(yard_exists("file"));
        assert_no_partials();
    }
}

static void holes_are_read_back_and_stay_holes(void **state)
{
    (void)state;
    static const uint8_t zeros[PIECE];
    struct store_piece first = {0, 3ULL * PIECE, content, PIECE, 1, {{PIECE, PIECE}}, NULL};
    struct store_piece past = {first.end, 4ULL * PIECE,         content, PIECE,
                               1,         {{first.end, PIECE}}, NULL};
    struct store_piece rest = {.offset = first.end, .end = SIZE};
    yard_on_tmpfs();
    struct store_op op = begin_sized("file", 1, SIZE, true);
    yard.calls->write(yard.store, &op, &first, 1);
    yard.calls->write(yard.store, &op, &past, 1);
    op.progress.offset = first.end;
    op.progress.sum = checksum(checksum(checksum(0, zeros, PIECE), content, PIECE), zeros, PIECE);
    suspend(&op);
    yard_shell("echo past the checkpoint >> " CONTENT);

    op = begin_sized("file", 1, SIZE, true);
    assert_int_equal(op.progress.offset, first.end);
    yard.calls->write(yard.store, &op, &rest, 1);
    yard.calls->finish(yard.store, &op);
    yard_publish(&op, 1);
    yard_assert_landed(&op);
    assert_int_equal(yard_stat("file").st_size, SIZE);
    assert_int_equal(yard_stat("file").st_blocks * S_BLKSIZE, PIECE);
}

static void assert_resumes_nothing(struct store_op op)
{
    assert_int_equal(op.error, 0);
    assert_int_equal(op.progress.offset, 0);
    suspend(&op);
}

static void only_the_same_content_resumes_and_a_later_one_supersedes(void **state)
{
    (void)state;
    yard_on_tmpfs();
    leave_partial("file", 2, PIECE);
    assert_resumes_nothing(begin("other", 2));
    assert_resumes_nothing(begin("file", 1));
    assert_resumes_nothing(begin("file", 3));
    yard.calls->drop_partials(yard.store, "other", &(struct edition){{3}}, true);
    yard.calls->drop_partials(yard.store, "file", &(struct edition){{1}}, true);
    yard.calls->drop_partials(yard.store, "file", &(struct edition){{2}}, false);
    assert_int_equal(yard_count_files(PARTIALS, NULL), 2);
    yard.calls->drop_partials(yard.store, "file", &(struct edition){{2, 1}}, false);
    assert_no_partials();

    leave_partial("file", 2, PIECE);
    assert_resumes_nothing(begin_sized("file", 2, SIZE + 1, false));
    leave_partial("file", 2, PIECE);
    assert_resumes_nothing(begin_sized("file", 2, SIZE, true));
    assert_no_partials();
}

static void there_are_at_most_64(void **state)
{
    (void)state;
    yard_on_tmpfs();
    for (int i = 0; i < 70; i++) {
        g_autofree char *key = g_strdup_printf("file%d", i);
        leave_partial(key, 1, 1);
    }
    assert_int_equal(yard_count_files(PARTIALS, NULL), 2 * 64);
}

static void leave_room(unsigned mib)
{
    yard_shell("fallocate -l $(($(stat -f -c '%%a * %%S' .) - %u)) ../filler",
               mib * YARD_MIB + 65536);
}

static void they_give_way_on_a_full_disk(void **state)
{
    (void)state;
    yard_on_ext4("");
    leave_partial("file", 1, 4ULL * PART);
    leave_partial("other", 1, 4ULL * PART);
    yard_shell("sync -f .");
    leave_room(6);

    struct store_op op = begin_sized("vast", 1, 3ULL * SIZE, false);
    assert_int_equal(op.error, -ENOSPC);
    suspend(&op);
    assert_int_equal(yard_count_files(PARTIALS, NULL), 4);

    op = begin("other", 1);
    assert_int_equal(op.progress.offset, 4ULL * PART);
    suspend(&op);
    assert_int_equal(yard_count_files(PARTIALS, NULL), 4);

    op = begin("third", 1);
    assert_int_equal(conclude(&op), 0);
    assert_int_equal(yard_count_files(PARTIALS, NULL), 2);

    op = begin_sized("holes", 0, SIZE, true);
    assert_int_equal(conclude(&op), -ENOSPC);
    assert_no_partials();
}

static void they_give_way_to_other_programs(void **state)
{
    (void)state;
    yard_on_ext4("");
    leave_partial("file", 1, PART);
    yard.calls->expire(yard.store);
    assert_int_equal(yard_count_files(PARTIALS, NULL), 2);
    yard_shell("sync -f .");
    leave_room(0);
    yard.calls->expire(yard.store);
    assert_no_partials();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        yard_test(a_put_goes_on_where_it_was_left),
        yard_test(a_power_cut_loses_only_what_followed_the_checkpoint),
        yard_test(what_was_tampered_with_is_not_resumed),
        yard_test(a_start_removes_what_cannot_be_resumed),
        yard_test(what_is_tampered_with_on_its_way_does_not_land),
        yard_test(holes_are_read_back_and_stay_holes),
        yard_test(only_the_same_content_resumes_and_a_later_one_supersedes),
        yard_test(there_are_at_most_64),
        yard_test(they_give_way_on_a_full_disk),
        yard_test(they_give_way_to_other_programs),
    };
    return cmocka_run_group_tests(tests, make_content, NULL);
}
