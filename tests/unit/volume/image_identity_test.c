#include "tests/unit/volume/opened_image.h"

#include "controlplane/base/error.h"
#include "dataplane/checksum.h"

#include <sys/select.h>

static const struct image_wish source = {0};
static const struct image_wish replica = {.replica = true};
static const struct image_wish overwriting = {.replica = true, .overwrite = true};
static const struct image_wish resetting = {.reset = true};

static void assert_refused(const char *path, struct image_wish wish, const char *cause)
{
    opened_prepare(path, wish);
    opened_assert_error(cause);
}

static void assert_not_opened(const char *path, const char *cause)
{
    opened_open(path);
    opened_assert_error(cause);
}

/* Leaves it open. */
static void use(const char *path, uint64_t size)
{
    assert_true(opened_prepare(path, (struct image_wish){.size = size}));
    assert_true(opened_open(path));
    assert_false(opened.disk->was_altered);
    opened.disk->calls->put_record(opened.disk, 0, &(struct block_record){.sequence = 1});
    assert_int_equal(opened_run(DISK_WRITE, 0, 4, "data"), 0);
    assert_int_equal(opened_run(DISK_SAVE_STATE, 0, 5, "state"), 0);
}

static void make_used_image(void)
{
    yard_on_tmpfs();
    use("image", YARD_MIB);
    opened_close();
}

static bool is_altered(const char *path)
{
    assert_true(opened_open(path));

    bool was_altered = opened.disk->was_altered;

    assert_int_equal(opened_run(DISK_SAVE_STATE, 0, 5, "state"), 0);
    opened_close();
    return was_altered;
}

static bool keeps_records(const char *path, struct image_wish wish)
{
    g_autofree char *before = g_strdup(opened.identity);

    assert_true(opened_prepare(path, wish));
    return strcmp(before, opened.identity) == 0;
}

static void edit(const char *path, off_t offset, const void *bytes, size_t length)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);

    assert_int_equal(pwrite(fd, bytes, length, offset), length);
    assert_return_code(fsync(fd), errno);
    close(fd);
}

static void bad_images_are_refused_and_nothing_is_left(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_shell("mkdir in; cd in; truncate -s 1M right; truncate -s 1000 odd; touch empty; "
               "mkfifo pipe; ln -s nowhere link; printf 'QFI\\373' >packed; truncate -s 1M packed; "
               "truncate -s 1T used; echo x >>used; truncate -s +510 used; ls >../before");
    assert_refused("in/missing", source, "give --size");
    assert_refused("in/missing", (struct image_wish){.size = 1000}, "multiple of 512");
    assert_refused("in/missing", (struct image_wish){.size = 2 * VOLUME_SIZE_MAX}, "the most is");
    assert_refused("in/missing/image", (struct image_wish){.size = 512}, "must exist");
    assert_refused("in/link", (struct image_wish){.size = 512}, "link to nothing");
    assert_refused("in/right", (struct image_wish){.size = 512}, "1048576 bytes, not 512");
    assert_refused("in/odd", source, "multiple of 512");
    assert_refused("in/empty", source, "is empty");
    assert_refused("in/pipe", source, "neither a file nor");
    assert_refused("in", source, "neither a file nor");
    assert_refused("in/packed", source, "qcow2");
    assert_refused("in/used", replica, "not blank");
    yard_shell("ls in | cmp - before");
}

static void prepare_in_a_closed_directory(void)
{
    yard_shell("mkdir closed; truncate -s 1M closed/image; chmod 500 closed");
    assert_refused("closed/image", source, "must be able to write");
    yard_shell("chmod 700 closed");
}

static void an_unwritable_directory_is_refused(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_as_user(prepare_in_a_closed_directory);
}

static void new_files_are_private_and_written_zeros_are_blank(void **state)
{
    (void)state;
    yard_on_tmpfs();
    umask(0);
    assert_true(opened_prepare("image", (struct image_wish){.size = VOLUME_SIZE_MAX}));
    yard_shell(
        "test \"$(stat -c %%a image image.spate | uniq)\" = 600; head -c 1M /dev/zero >zeros");
    assert_true(opened_prepare("zeros", replica));
    assert_true(opened_open("zeros"));
    assert_false(image_may_hold_other_data(opened.disk));
    opened_close();
    edit("zeros", YARD_MIB - 1, "x", 1);
    assert_refused("zeros", replica, "not blank");
    assert_true(opened_prepare("zeros", overwriting));
    assert_true(opened_open("zeros"));
    assert_true(image_may_hold_other_data(opened.disk));
}

static void an_open_image_keeps_out_other_writers(void **state)
{
    (void)state;
    yard_on_tmpfs();
    use("image", YARD_MIB);
    assert_return_code(link("image", "alias"), errno);
    assert_refused("alias", overwriting, "in use");
    assert_true(error_is_outage(opened.error));
    yard_shell("qemu-io -f raw -c 'write 0 512' image 2>&1 | grep -q lock; "
               "qemu-img info -U image >/dev/null");
}

/* A duplicate of the nth descriptor that this process has of the file; or -1. */
static int hold_descriptor(const char *path, unsigned nth)
{
    struct stat file = yard_stat(path);
    struct stat found;

    for (int fd = 0; fd < FD_SETSIZE; fd++)
        if (fstat(fd, &found) == 0 && found.st_dev == file.st_dev && found.st_ino == file.st_ino &&
            nth-- == 0)
            return dup(fd);
    return -1;
}

/* A write that outlives a killed daemon keeps its own descriptor open, and no other. */
static void assert_each_descriptor_keeps_out(const char *path)
{
    unsigned held = 0;

    for (int lingering; (lingering = hold_descriptor(path, held)) >= 0; held++) {
        opened_close();
        opened_open("image");
        close(lingering);
        opened_assert_error("in use");
        assert_true(error_is_outage(opened.error));
        assert_true(opened_open("image"));
        assert_false(opened.disk->was_altered);
    }
    assert_true(held > 0);
}

static void a_write_that_is_still_out_keeps_the_copy_locked(void **state)
{
    (void)state;
    yard_on_tmpfs();
    use("image", YARD_MIB);
    assert_each_descriptor_keeps_out("image");
    assert_each_descriptor_keeps_out("image.spate");
}

static void changes_show_until_a_state_is_saved(void **state)
{
    (void)state;
    make_used_image();
    assert_false(is_altered("image"));
    edit("image", 100, "x", 1);
    assert_true(opened_open("image"));
    opened_close();
    assert_true(is_altered("image"));
    assert_false(is_altered("image"));
    yard_shell("touch -r image times; echo y | dd of=image conv=notrunc status=none; "
               "touch -r times image");
    assert_true(is_altered("image"));
    yard_shell("truncate -s 2M image");
    assert_true(is_altered("image"));
}

static void after_an_unclean_stop_only_a_swap_or_added_data_shows(void **state)
{
    (void)state;
    yard_on_tmpfs();
    use("image", YARD_MIB);
    yard_shell("cp image.spate unclean");
    opened_close();
    yard_shell("cp unclean image.spate; touch image");
    assert_false(is_altered("image"));
    yard_shell("cp unclean image.spate; truncate -s 2M image");
    assert_false(is_altered("image"));
    yard_shell("cp unclean image.spate; echo data >> image; truncate -s 3M image");
    assert_true(is_altered("image"));
    yard_shell("cp unclean image.spate; truncate -s 0 image; truncate -s 4M image");
    assert_true(is_altered("image"));
    yard_shell("cp unclean image.spate; cp -a image twin; mv twin image");
    assert_not_opened("image", "not the file that was added");
}

static void adding_again_keeps_records_only_while_they_hold(void **state)
{
    (void)state;
    make_used_image();
    assert_true(keeps_records("image", source));
    assert_true(keeps_records("image", replica));
    assert_true(keeps_records("image", resetting));
    assert_false(is_altered("image"));
    edit("image", 100, "x", 1);
    assert_refused("image", replica, "has changed since");
    assert_true(keeps_records("image", source));
    assert_true(is_altered("image"));
    assert_false(keeps_records("image", overwriting));
}

static void a_copy_with_its_records_may_be_a_replica_but_no_second_primary(void **state)
{
    (void)state;
    make_used_image();
    yard_shell("for to in seed clone late; do cp -a image $to; cp image.spate $to.spate; done; "
               "touch late");
    assert_true(keeps_records("seed", replica));
    assert_true(is_altered("seed"));
    assert_refused("late", replica, "not blank");
    assert_false(keeps_records("clone", source));
}

static void a_blank_image_does_not_inherit_records(void **state)
{
    (void)state;
    make_used_image();
    yard_shell("truncate -s 0 image; truncate -s 1M image");
    assert_not_opened("image", "replaced by a blank image");
    assert_false(keeps_records("image", source));
    use("image", 0);
    opened_close();
    assert_return_code(unlink("image"), errno);
    assert_not_opened("image", "does not exist");
    assert_false(keeps_records("image", (struct image_wish){.size = YARD_MIB}));
    assert_true(opened_open("image"));
    assert_int_equal(opened.disk->state_length, 0);
    assert_int_equal(opened.disk->calls->highest_sequence(opened.disk), 0);
}

static void lost_and_foreign_records_are_refused(void **state)
{
    (void)state;
    make_used_image();
    yard_shell("mv image.spate first");
    assert_not_opened("image", "are missing");
    assert_refused("image", replica, "not blank");
    assert_false(keeps_records("image", resetting));
    yard_shell("cp image.spate second; cp first image.spate");
    assert_not_opened("image", "not those of this store");
    yard_shell("cp second image.spate; truncate -s -4K image.spate");
    assert_not_opened("image", "are damaged");
    yard_shell("cp second image.spate");
    edit("image.spate", 16, "x", 1);
    assert_not_opened("image", "are damaged");
    assert_refused("image", source, "are damaged");
    assert_false(keeps_records("image", resetting));
}

static void newer_records_are_refused(void **state)
{
    g_autofree char *file = NULL;

    (void)state;
    make_used_image();
    assert_true(g_file_get_contents("image.spate", &file, NULL, NULL));
    file[16]++;

    uint64_t check = GUINT64_TO_LE(checksum(0, file, 504));

    memcpy(file + 504, &check, sizeof(check));
    edit("image.spate", 0, file, 512);
    assert_not_opened("image", "newer version");
    assert_refused("image", resetting, "newer version");
}

static void a_device_is_known_under_any_name(void **state)
{
    (void)state;
    yard_needs_root();
    yard_on_tmpfs();
    yard_shell("truncate -s 64M backing other");

    const char *first = opened_attach_loop("backing", 512);

    use(first, 0);
    opened_close();
    assert_false(is_altered(first));
    /* No sample is taken here. */
    edit(first, 3 * YARD_MIB, "x", 1);
    assert_true(is_altered(first));

    const char *second = opened_attach_loop("backing", 512);

    assert_true(keeps_records(second, replica));
    assert_false(is_altered(second));
    edit("backing", 1024, "x", 1);
    assert_true(is_altered(first));
    assert_not_opened(opened_attach_loop("other", 512), "not the device that was added");
    assert_refused("other", source, "in use by /dev/loop");
}

static void a_replica_too_large_to_read_needs_overwriting(void **state)
{
    (void)state;
    yard_needs_root();
    yard_on_tmpfs();
    yard_shell("truncate -s 5G backing");

    const char *device = opened_attach_loop("backing", 512);

    assert_refused(device, replica, "may not be blank");
    assert_true(opened_prepare(device, overwriting));
    assert_true(opened_open(device));
    assert_true(image_may_hold_other_data(opened.disk));
}

static void a_mounted_device_is_refused(void **state)
{
    (void)state;
    yard_needs_root();
    yard_on_tmpfs();
    yard_shell("truncate -s 4M backing; mkfs.ext4 -qF -O ^has_journal backing; mkdir mounted");

    const char *device = opened_attach_loop("backing", 512);

    yard_shell("mount %s mounted", device);
    opened_prepare(device, overwriting);
    yard_shell("umount mounted");
    opened_assert_error("is mounted");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        opened_test(bad_images_are_refused_and_nothing_is_left),
        opened_test(an_unwritable_directory_is_refused),
        opened_test(new_files_are_private_and_written_zeros_are_blank),
        opened_test(an_open_image_keeps_out_other_writers),
        opened_test(a_write_that_is_still_out_keeps_the_copy_locked),
        opened_test(changes_show_until_a_state_is_saved),
        opened_test(after_an_unclean_stop_only_a_swap_or_added_data_shows),
        opened_test(adding_again_keeps_records_only_while_they_hold),
        opened_test(a_copy_with_its_records_may_be_a_replica_but_no_second_primary),
        opened_test(a_blank_image_does_not_inherit_records),
        opened_test(lost_and_foreign_records_are_refused),
        opened_test(newer_records_are_refused),
        opened_test(a_device_is_known_under_any_name),
        opened_test(a_replica_too_large_to_read_needs_overwriting),
        opened_test(a_mounted_device_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
