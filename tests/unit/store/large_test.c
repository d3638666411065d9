/* Reading and writing in pieces. */
#include "tests/unit/store/yard.h"

#include <stdlib.h>

enum {
    PIECE = 256 * 1024,
    PIECES_MAX = 8,
};

static void write_noise(const char *path, uint64_t offset, size_t length)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(offset + length);
    g_autofree uint32_t *noise = g_new(uint32_t, length / 4 + 1);
    for (size_t i = 0; i <= length / 4; i++)
        noise[i] = g_rand_int(random);
    int fd = open(path, O_WRONLY | O_CREAT, 0644);
    assert_int_equal(pwrite(fd, noise, length, offset), length);
    close(fd);
}

/* Reads all of a file, a varying number of pieces at a time. */
static GArray *read_all(const char *key, bool sparse)
{
    struct fingerprint fingerprint = yard_item(key).fingerprint;
    GArray *all = g_array_new(false, false, sizeof(struct store_piece));
    for (uint64_t offset = 0; offset < fingerprint.size;) {
        struct store_piece pieces[PIECES_MAX];
        int count = 1 + all->len % PIECES_MAX;
        for (int i = 0; i < count; i++)
            pieces[i] = (struct store_piece){offset, .data = aligned_alloc(4096, PIECE), PIECE};
        int filled = yard.calls->read(
            yard.store, &(struct store_reading){key, fingerprint, .sparse = sparse}, pieces, count);
        assert_in_range(filled, 1, count);
        for (int i = 0; i < filled; i++) {
            assert_int_equal(pieces[i].offset, offset);
            offset = pieces[i].end;
            assert_true(sparse || pieces[i].length == PIECE || offset == fingerprint.size);
        }
        g_array_append_vals(all, pieces, filled);
        for (int i = filled; i < count; i++)
            free(pieces[i].data);
    }
    return all;
}

static void copy_in_pieces(const char *key, const char *from, bool shuffled)
{
    struct attributes attributes = yard_describe(from).attributes;
    g_autoptr(GArray) all = read_all(from, attributes.sparse);
    struct store_piece *pieces = (struct store_piece *)all->data;
    struct store_op op = yard_large(key, attributes.size, attributes.sparse);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    yard_stage(&op, 1);
    for (size_t i = 0; i < all->len; i++) {
        size_t next = shuffled ? (size_t)g_rand_int_range(random, i, all->len) : i;
        yard.calls->write(yard.store, &op, &pieces[next], 1);
        free(pieces[next].data);
        pieces[next] = pieces[i];
    }
    yard.calls->finish(yard.store, &op);
    yard_publish(&op, 1);
    yard_assert_landed(&op);
    yard_assert_time(key, YARD_TIME);
    yard_assert_mode(key, 0644);
}

static void copy_dense_file(void)
{
    write_noise("dense", 0, 19 * YARD_MIB + 1234);
    for (int shuffled = 0; shuffled < 2; shuffled++) {
        yard_shell("sync dense; dd if=dense iflag=nocache count=0 status=none");
        copy_in_pieces("copy", "dense", shuffled);
        yard_shell("cmp dense copy");
    }
}

static void copy_sparse_files(void)
{
    /* More runs than a piece can hold, then one longer than many pieces. */
    for (unsigned run = 0; run < 300; run++)
        write_noise("holes", 8192 + run * 12288ULL, 100);
    write_noise("holes", 5 * YARD_MIB, 3 * YARD_MIB);
    yard_shell("truncate -s 10000001 holes; truncate -s 1T vast");
    copy_in_pieces("copy", "holes", true);
    yard_shell("cmp holes copy");
    assert_in_range(yard_stat("copy").st_blocks, 1, yard_stat("holes").st_blocks + 64);

    write_noise("vast", 1ULL << 39, 4096);
    copy_in_pieces("copy", "vast", false);
    assert_int_equal(yard_stat("copy").st_size, 1ULL << 40);
    assert_in_range(yard_stat("copy").st_blocks, 1, 8192);
    yard_shell("cmp -i 549755809792 -n 12288 vast copy");
}

static void files_arrive_on_tmpfs(void **state)
{
    (void)state;
    yard_on_tmpfs();
    copy_dense_file();
    copy_sparse_files();
}

static void files_arrive_on_ext4(void **state)
{
    (void)state;
    yard_on_ext4("");
    copy_dense_file();
    copy_sparse_files();
}

static void copy_without_rings(void)
{
    yard_lack(LACKS_RINGS | LACKS_UNNAMED_FILES);
    copy_dense_file();
}

static void files_arrive_without_io_uring(void **state)
{
    (void)state;
    yard_on_ext4("");
    yard_in_child(copy_without_rings);
}

static struct fingerprint before_change;

static void read_while_it_changes(void)
{
    uint8_t data[8];
    struct store_piece piece = {.data = data, .length = sizeof(data)};
    struct store_reading reading = {.key = "file", .fingerprint = before_change};
    int result = yard.calls->read(yard.store, &reading, &piece, 1);
    if (result != -ESTALE) {
        assert_int_equal(result, 1);
        assert_memory_equal(data, "old", 3);
    }
}

static void a_read_that_overlaps_a_write_fails(void **state)
{
    (void)state;
    yard_on_tmpfs();
    for (unsigned calls = 0;; calls++) {
        yard_write("file", "old");
        before_change = yard_item("file").fingerprint;
        assert_int_equal(yard_describe("file").error, 0);
        pid_t child = yard_run_until(read_while_it_changes, 0, calls);
        if (!child)
            break;
        yard_write("file", calls % 2 ? "new" : "n");
        yard_resume(child);
    }
}

static void bad_or_missing_pieces_publish_nothing(void **state)
{
    (void)state;
    yard_on_tmpfs();
    uint8_t data[8] = {0};
    const struct store_piece pieces[] = {
        {0, 9, data, 8, 1, {{0, 8}}, NULL},
        {0, 8, data, 4, 1, {{0, 8}}, NULL},
        {0, 8, data, 8, 1, {{UINT64_MAX, 8}}, NULL},
        {0, 4, data, 4, 1, {{0, 4}}, NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++) {
        struct store_op op = yard_large("file", 8, false);
        yard_stage(&op, 1);
        yard.calls->write(yard.store, &op, &pieces[i], 1);
        yard.calls->finish(yard.store, &op);
        yard_publish(&op, 1);
        assert_int_equal(op.error, i < 3 ? -EBADMSG : -ENODATA);
    }
    struct store_op unfinished = yard_large("file", 8, false);
    assert_int_equal(yard_land(&unfinished, 1), -ENODATA);
    assert_false(yard_exists("file"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        yard_test(files_arrive_on_tmpfs),
        yard_test(files_arrive_on_ext4),
        yard_test(files_arrive_without_io_uring),
        yard_test(a_read_that_overlaps_a_write_fails),
        yard_test(bad_or_missing_pieces_publish_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
