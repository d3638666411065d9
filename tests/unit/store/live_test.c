/* Reading files that have only just changed, or are still growing. */
#include "tests/unit/store/yard.h"

static void a_file_that_grew_is_read_as_it_was(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_write("log", "first");
    struct timespec modified = yard_stat("log").st_mtim;
    struct item before = yard_item("log");
    yard_shell("printf ' second' >> log");
    for (int may_grow = 0; may_grow < 2; may_grow++) {
        uint8_t data[64];
        size_t length = sizeof(data);
        struct store_description description = {
            .key = "log", .expected = before, .want_content = true, .may_grow = may_grow};
        yard.calls->describe(yard.store, &description, 1, data, &length);
        struct store_piece piece = {.data = data, .length = sizeof(data)};
        struct store_reading reading = {
            .key = "log", .fingerprint = before.fingerprint, .may_grow = may_grow};
        assert_int_equal(yard.calls->read(yard.store, &reading, &piece, 1), may_grow ? 1 : -ESTALE);
        assert_int_equal(description.error, may_grow ? 0 : -ESTALE);
        assert_int_equal(reading.grew, may_grow);
        if (!may_grow)
            continue;
        assert_false(description.has_content);
        assert_int_equal(description.attributes.size, 5);
        assert_memory_equal(&description.attributes.modified, &modified, sizeof(modified));
        assert_int_equal(piece.length, 5);
        assert_memory_equal(data, "first", 5);
    }
}

static void no_other_change_passes_for_growth(void **state)
{
    (void)state;
    const char *changes[] = {"printf other > log", "printf x > log",
                             "printf 'much longer' > new; mv new log", "truncate -s 1M log"};
    yard_on_tmpfs();
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        yard_write("log", "first");
        struct store_description description = yard_describe("log");
        yard_shell("%s", changes[i]);
        uint8_t data[64];
        size_t length = sizeof(data);
        description.may_grow = true;
        yard.calls->describe(yard.store, &description, 1, data, &length);
        assert_int_equal(description.error, -ESTALE);
    }
}

/* Where there is no wait, nearly every round falls within one tick of the kernel's clock. */
static void assert_every_change_shows(void)
{
    yard_write("file", "0");
    int fd = open("file", O_WRONLY | O_CLOEXEC);
    for (int round = 0; round < 200; round++) {
        struct store_description description = yard_describe("file");
        assert_int_equal(description.error, 0);
        assert_return_code(round % 3 ? pwrite(fd, "1", 1, 0) : fchmod(fd, 0600), errno);
        struct item after = yard_item("file");
        assert_false(item_matches(&description.expected, &after));
    }
    close(fd);
}

static void a_change_just_after_a_description_shows_on_tmpfs(void **state)
{
    (void)state;
    yard_on_tmpfs();
    assert_every_change_shows();
    assert_false(yard.store->is_remote);
}

static void a_change_just_after_a_description_shows_on_ext4(void **state)
{
    (void)state;
    yard_on_ext4("-I 256");
    assert_every_change_shows();
    struct store_op op = yard_put("new", "new");
    assert_int_equal(yard_land(&op, 1), 0);
    assert_int_not_equal(op.landed.born_ns, 0);
    assert_int_equal(op.landed.born_ns, yard_item("new").born_ns);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        yard_test(a_file_that_grew_is_read_as_it_was),
        yard_test(no_other_change_passes_for_growth),
        yard_test(a_change_just_after_a_description_shows_on_tmpfs),
        yard_test(a_change_just_after_a_description_shows_on_ext4),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
