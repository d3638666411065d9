#include "tests/unit/volume/opened_image.h"

#include "controlplane/volume/disk/records.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

enum {
    PAGE = 4096,
    SIZE = 8 * YARD_MIB + 512,
    ROUNDS = 40,
    BATCH_MAX = 64,
};

static const char *image = "image";

static void begin(const char *path, uint64_t size)
{
    assert_true(opened_prepare(path, (struct image_wish){.size = size}));
    assert_true(opened_open(path));
}

static void reopen(const char *path)
{
    opened_close();
    assert_true(opened_open(path));
}

/* Neighbours and strangers, of every size and alignment that is treated in a way of its own. */
static size_t draw_batch(GRand *random, struct disk_operation *batch, uint8_t *noise)
{
    static const int longest[] = {600, 3 * PAGE, 70000, 400000};
    uint64_t size = opened.disk->size;
    uint64_t at = g_rand_int_range(random, 0, (int)size);
    size_t count = 0;

    while (count < BATCH_MAX && at < size) {
        bool is_aligned = g_rand_int_range(random, 0, 4) > 0;
        uint64_t length = g_rand_int_range(random, 1, longest[g_rand_int_range(random, 0, 4)]);
        int kind = g_rand_int_range(random, 0, 10);

        if (is_aligned) {
            at = (at + PAGE - 1) / PAGE * PAGE;
            length = (length + PAGE - 1) / PAGE * PAGE;
        }
        if (at >= size)
            break;
        length = MIN(length, size - at);
        if (kind > 0)
            batch[count++] = (struct disk_operation){
                kind < 3 ? DISK_ZERO : DISK_WRITE,
                .keep_allocated = kind == 1,
                .offset = at,
                .length = length,
                .data = noise + g_rand_int_range(random, 0, 100) * PAGE + (kind == 3),
            };
        at += length;
    }
    return count;
}

static void assert_content(const uint8_t *model, uint8_t *found)
{
    assert_int_equal(opened_run(DISK_READ, 0, opened.disk->size, found), 0);
    assert_int_equal(memcmp(found, model, opened.disk->size), 0);
}

static void compare_with_memory(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    g_autofree uint8_t *model = g_malloc0(SIZE);
    g_autofree uint8_t *found = g_malloc(SIZE);
    uint32_t *noise = g_aligned_alloc(1, YARD_MIB, PAGE);
    struct disk_operation batch[BATCH_MAX];

    for (size_t i = 0; i < YARD_MIB / sizeof(*noise); i++)
        noise[i] = g_rand_int(random);
    for (int round = 1; round <= ROUNDS; round++) {
        size_t count = draw_batch(random, batch, (uint8_t *)noise);

        assert_int_equal(opened_run_all(batch, count), 0);
        for (size_t i = 0; i < count; i++) {
            if (batch[i].action == DISK_ZERO)
                memset(model + batch[i].offset, 0, batch[i].length);
            else
                memcpy(model + batch[i].offset, batch[i].data, batch[i].length);
        }
        if (round % 4 == 0)
            assert_content(model, found);
    }
    g_aligned_free(noise);
    assert_int_equal(opened_run(DISK_WRITE, opened.disk->size - 1, 2, model), -EINVAL);
    assert_int_equal(opened_run(DISK_READ, UINT64_MAX, 2, found), -EINVAL);
}

static void ext4_holds_what_was_written(void **state)
{
    (void)state;
    yard_on_ext4("");
    begin(image, SIZE);
    compare_with_memory();
}

static void so_does_a_file_system_that_cannot_make_zeros(void **state)
{
    (void)state;
    yard_needs_root();
    yard_on_tmpfs();
    assert_return_code(mkdir("ram", 0700), errno);
    assert_return_code(mount("ram", "ram", "ramfs", 0, NULL), errno);
    begin("ram/image", SIZE);
    assert_return_code(umount2("ram", MNT_DETACH), errno);
    compare_with_memory();
}

static void so_does_a_device_with_large_sectors(void **state)
{
    (void)state;
    yard_needs_root();
    yard_on_tmpfs();
    yard_shell("truncate -s 8M backing");
    begin(opened_attach_loop("backing", PAGE), 0);
    compare_with_memory();
}

static void holes_are_made_and_found(void **state)
{
    struct disk_operation keep = {DISK_ZERO, true, 0, YARD_MIB, NULL, NULL};
    struct stat status;

    (void)state;
    yard_on_tmpfs();
    begin(image, SIZE);
    assert_int_equal(opened.disk->calls->next_data(opened.disk, 0), DISK_NONE);
    assert_int_equal(opened_run(DISK_WRITE, YARD_MIB, 1, "x"), 0);
    assert_int_equal(opened.disk->calls->next_data(opened.disk, 0), YARD_MIB);
    assert_int_equal(opened_run(DISK_ZERO, YARD_MIB, PAGE, NULL), 0);
    assert_int_equal(opened.disk->calls->next_data(opened.disk, 0), DISK_NONE);
    assert_int_equal(opened_run_all(&keep, 1), 0);
    assert_return_code(stat(image, &status), errno);
    assert_true(status.st_blocks * 512 >= YARD_MIB);
}

static void what_was_synced_survives_a_power_cut(void **state)
{
    const uint64_t size = UINT64_C(100) << 30;
    const uint64_t block = size / VOLUME_GEOMETRY.block - 1;
    struct disk_operation syncs[] = {{.action = DISK_SYNC_IMAGE},
                                     {.action = DISK_SYNC_IMAGE},
                                     {.action = DISK_SYNC_RECORDS},
                                     {DISK_SAVE_STATE, .length = 5, .data = "state"}};
    char found[4];

    (void)state;
    yard_on_ext4("");
    begin(image, SIZE);
    assert_int_equal(opened_run(DISK_GROW, 0, size, NULL), 0);
    assert_int_equal(opened_run(DISK_WRITE, size - 4, 4, "last"), 0);
    opened.disk->calls->put_record(opened.disk, block, &(struct block_record){.sequence = 9});
    assert_int_equal(opened_run_all(syncs, G_N_ELEMENTS(syncs)), 0);
    yard_cut_power();
    assert_int_not_equal(opened_run(DISK_SAVE_STATE, 0, 5, "later"), 0);
    assert_int_not_equal(opened_run(DISK_SAVE_STATE, 0, 5, "later"), 0);
    opened_close();
    yard_restore_power();

    assert_true(opened_open(image));
    assert_false(opened.disk->was_altered);
    assert_int_equal(opened.disk->size, size);
    assert_int_equal(opened.disk->state_length, 5);
    assert_memory_equal(opened.disk->state, "state", 5);
    assert_int_equal(opened.disk->calls->next_above(opened.disk, 0, 8), block);
    assert_int_equal(opened_run(DISK_READ, size - 4, 4, found), 0);
    assert_memory_equal(found, "last", 4);
}

static void a_full_disk_fails_records_for_good(void **state)
{
    static uint8_t bytes[2 * YARD_MIB];

    (void)state;
    yard_needs_root();
    yard_on_tmpfs();
    assert_return_code(mkdir("small", 0700), errno);
    assert_return_code(mount("small", "small", "tmpfs", 0, "size=1m"), errno);
    begin("small/image", SIZE);
    assert_return_code(umount2("small", MNT_DETACH), errno);
    assert_int_equal(opened_run(DISK_WRITE, 0, 2 * YARD_MIB, bytes), -ENOSPC);
    assert_int_equal(opened_run(DISK_WRITE, 1, 2 * YARD_MIB, bytes), -ENOSPC);
    assert_int_equal(opened_run(DISK_SAVE_STATE, 0, DISK_STATE_MAX, bytes), 0);
    opened.disk->calls->put_record(opened.disk, 0, &(struct block_record){.sequence = 1});
    assert_int_equal(opened_run(DISK_SYNC_RECORDS, 0, 0, NULL), -ENOSPC);
    assert_int_equal(opened_run(DISK_ZERO, 0, SIZE, NULL), 0);
    assert_int_equal(opened_run(DISK_SYNC_RECORDS, 0, 0, NULL), -ENOSPC);
}

static void an_image_that_is_cut_short_or_deleted_fails(void **state)
{
    char found[2 * PAGE];

    (void)state;
    yard_on_tmpfs();
    begin(image, SIZE);
    assert_return_code(truncate(image, PAGE), errno);
    assert_int_equal(opened_run(DISK_READ, 0, sizeof(found), found), -EIO);
    assert_return_code(unlink(image), errno);
    assert_int_equal(opened_run(DISK_SYNC_IMAGE, 0, 0, NULL), -ENOENT);
}

static void a_device_grows_once_it_has_been_enlarged(void **state)
{
    (void)state;
    yard_needs_root();
    yard_on_tmpfs();
    yard_shell("truncate -s 4M backing");

    const char *device = opened_attach_loop("backing", 512);

    begin(device, 0);
    assert_int_equal(opened_run(DISK_GROW, 0, 5 * YARD_MIB, NULL), -EOPNOTSUPP);
    yard_shell("truncate -s 6M backing; losetup -c %s", device);
    assert_int_equal(opened_run(DISK_GROW, 0, 5 * YARD_MIB, NULL), 0);
    assert_int_equal(opened.disk->size, 6 * YARD_MIB);
    opened_close();
    yard_shell("truncate -s 20M backing; losetup -c %s", device);
    reopen(device);
    assert_false(opened.disk->was_altered);
    assert_int_equal(opened.disk->size, 20 * YARD_MIB);
}

/* As after a write that failed, a cached page then differs from what ext4's disk has. */
static void spoil_on_disk(const char *path, uint64_t offset)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int block = (int)(offset / PAGE);
    char cached;

    assert_int_equal(pread(fd, &cached, 1, (off_t)offset), 1);
    assert_return_code(fsync(fd), errno);
    assert_return_code(ioctl(fd, FIBMAP, &block), errno);
    close(fd);
    yard_shell("printf x | dd of=%s.image bs=%d seek=%d conv=notrunc status=none", yard.base, PAGE,
               block);
}

static void a_reset_believes_the_disk_and_not_the_cache(void **state)
{
    char found[5] = "";

    (void)state;
    yard_on_ext4("");
    begin(image, YARD_MIB);
    assert_int_equal(opened_run(DISK_WRITE, 0, 4, "data"), 0);
    opened_close();
    spoil_on_disk(image, 0);
    assert_true(opened_prepare(image, (struct image_wish){.reset = true}));
    assert_true(opened_open(image));
    assert_int_equal(opened_run(DISK_READ, 0, 4, found), 0);
    assert_string_equal(found, "xata");
}

static void records_that_may_be_in_doubt_are_read_from_the_disk(void **state)
{
    struct block_record record = {.sequence = 1};

    (void)state;
    yard_on_ext4("");
    begin(image, YARD_MIB);
    opened.disk->calls->put_record(opened.disk, 0, &record);
    assert_int_equal(opened_run(DISK_SYNC_RECORDS, 0, 0, NULL), 0);
    yard_shell("cp image.spate unclean");
    opened_close();
    yard_shell("cp unclean image.spate");
    spoil_on_disk("image.spate", records_end(0) - PAGE);
    assert_true(opened_open(image));
    assert_false(opened.disk->calls->get_record(opened.disk, 0, &record));
    opened_close();
    /* Only the disk can tell that a stop was clean. */
    spoil_on_disk("image.spate", 0);
    opened_open(image);
    opened_assert_error("are damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        opened_test(ext4_holds_what_was_written),
        opened_test(so_does_a_file_system_that_cannot_make_zeros),
        opened_test(so_does_a_device_with_large_sectors),
        opened_test(holes_are_made_and_found),
        opened_test(what_was_synced_survives_a_power_cut),
        opened_test(a_full_disk_fails_records_for_good),
        opened_test(an_image_that_is_cut_short_or_deleted_fails),
        opened_test(a_device_grows_once_it_has_been_enlarged),
        opened_test(a_reset_believes_the_disk_and_not_the_cache),
        opened_test(records_that_may_be_in_doubt_are_read_from_the_disk),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
