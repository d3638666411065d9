#include "controlplane/volume/disk/records.h"

#include "controlplane/volume/disk/image.h"
#include "controlplane/volume/disk/slots.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    SEED = 11,
    BLOCKS = 600, /* that the model holds, spread over the largest volume */
    STEPS = 6000,
    SECTOR = 512,
    CELL = 64,
    LEVEL_2 = RECORDS_START + IO_PAGE,
};

static int file;
static struct records *records;

static void reopen(size_t cache_pages)
{
    int cause;

    g_clear_pointer(&records, records_free);
    records = records_open(file, SEED, cache_pages, &cause);
    assert_non_null(records);
}

static int set_up(void **state)
{
    (void)state;
    file = memfd_create("records", MFD_CLOEXEC);
    reopen(8);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    g_clear_pointer(&records, records_free);
    return close(file);
}

static void put(uint64_t block, uint64_t sequence)
{
    records_put(records, block, &(struct block_record){.sequence = sequence});
}

static void write_and_reopen(void)
{
    assert_int_equal(records_write(records), 0);
    reopen(8);
}

static void damage(uint64_t offset)
{
    assert_int_equal(pwrite(file, "?", 1, (off_t)offset + 20), 1);
}

static struct {
    uint64_t blocks[BLOCKS];
    struct block_record records[BLOCKS];
} model;

/* Runs of neighbours, which begin just before the edges of pages of each level. */
static void draw_blocks(GRand *random)
{
    static const uint64_t edges[] = {64, 64 * 448, 64 * 448 * 448};
    uint64_t block = 0;

    for (size_t i = 0; i < BLOCKS; i++) {
        uint64_t edge = edges[g_rand_int_range(random, 0, 3)];

        model.blocks[i] = block++;
        if (g_rand_int_range(random, 0, 4) == 0)
            block = (block / edge + 2) * edge - g_rand_int_range(random, 0, 3);
    }
    model.blocks[BLOCKS - 1] = VOLUME_SIZE_MAX / VOLUME_GEOMETRY.block - 1;
    assert_true(model.blocks[BLOCKS - 2] < model.blocks[BLOCKS - 1]);
}

static uint64_t model_next_above(uint64_t block, uint64_t sequence)
{
    for (size_t i = 0; i < BLOCKS; i++) {
        if (model.blocks[i] >= block && model.records[i].sequence > sequence)
            return model.blocks[i];
    }
    return DISK_NONE;
}

static void records_agree_with_an_array(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    struct block_record found;
    uint64_t highest = 0;

    (void)state;
    draw_blocks(random);
    for (int step = 1; step <= STEPS; step++) {
        size_t i = g_rand_int_range(random, 0, BLOCKS);
        uint64_t from = model.blocks[g_rand_int_range(random, 0, BLOCKS)] + step % 2;
        uint64_t above = step - MIN(step, g_rand_int_range(random, 0, 1 << step % 11));
        /* A repair may lower a record. */
        uint64_t sequence = step % 7 ? step : g_rand_int_range(random, 0, step);

        assert_true(records_get(records, model.blocks[i], &found));
        assert_memory_equal(&found, &model.records[i], sizeof(found));
        model.records[i] = (struct block_record){sequence, i, ~i, from, step, UINT32_MAX, ~above};
        records_put(records, model.blocks[i], &model.records[i]);
        highest = MAX(highest, sequence);
        if (step % 500 == 0) {
            assert_int_equal(records_write(records), 0);
            reopen(step % 1000 ? 3 : 200);
        }
        assert_int_equal(records_highest(records), highest);
        assert_int_equal(records_next_above(records, from, above), model_next_above(from, above));
    }
}

static uint64_t bytes_read(void)
{
    g_autofree char *text = NULL;

    assert_true(g_file_get_contents("/proc/thread-self/io", &text, NULL, NULL));
    return strtoull(text + strlen("rchar:"), NULL, 10);
}

static void a_search_reads_only_the_way_to_what_it_finds(void **state)
{
    (void)state;
    for (uint64_t i = 1; i <= 500; i++)
        put(i * i * 1000, i == 300 ? 1000 : i);
    assert_int_equal(records_write(records), 0);

    uint64_t before = bytes_read();

    reopen(8);
    assert_int_equal(records_next_above(records, 0, 500), 300 * 300 * 1000);
    assert_int_equal(records_next_above(records, 300 * 300 * 1000 + 1, 500), DISK_NONE);
    assert_in_range(bytes_read() - before, 4 * IO_PAGE, 5 * IO_PAGE);
}

static void a_damaged_record_stays_so_until_it_is_put(void **state)
{
    struct block_record found;

    (void)state;
    put(3, 1);
    put(5, 2);
    assert_int_equal(records_write(records), 0);
    damage(records_end(0) - IO_PAGE + 3 * CELL);
    reopen(8);
    put(4, 1);
    write_and_reopen();
    assert_false(records_get(records, 3, &found));
    assert_int_equal(records_next_above(records, 0, 1), 3);
    put(3, 1);
    write_and_reopen();
    assert_true(records_get(records, 3, &found));
    assert_int_equal(records_next_above(records, 0, 1), 5);
}

static void a_damaged_index_hides_nothing(void **state)
{
    const uint64_t zero = 0;
    int cause;

    (void)state;
    put(3, 7);
    assert_int_equal(records_write(records), 0);
    assert_int_equal(pwrite(file, &zero, sizeof(zero), LEVEL_2), sizeof(zero));
    reopen(8);
    assert_int_equal(records_next_above(records, 0, 6), 3);
    assert_int_equal(records_next_above(records, 4, 6), DISK_NONE);
    damage(RECORDS_START);
    assert_null(records_open(file, SEED, 8, &cause));
    assert_int_equal(cause, -EUCLEAN);
}

static void putting_again_mends_a_level_that_a_cut_lost(void **state)
{
    static const uint8_t lost[IO_PAGE];

    (void)state;
    put(3, 7);
    assert_int_equal(records_write(records), 0);
    assert_int_equal(pwrite(file, lost, sizeof(lost), LEVEL_2), sizeof(lost));
    reopen(8);
    put(3, 7);
    write_and_reopen();
    assert_int_equal(records_next_above(records, 0, 6), 3);
}

static struct slots slots;
static _Alignas(uint64_t) uint8_t stored[SLOTS_BYTES];

/* `kept` has a bit for each sector that reaches the disk, and repeats. True if all did. */
static bool save(uint8_t letter, size_t length, uint32_t kept)
{
    static _Alignas(uint64_t) uint8_t slot[SLOT_BYTES];
    static uint8_t content[SLOT_CONTENT_MAX];
    bool is_whole = true;

    memset(content, letter, length);

    size_t bytes = slots_pack(&slots, content, length, slot);

    for (size_t at = 0; at < bytes; at += SECTOR) {
        if (kept >> at / SECTOR % 32 & 1)
            memcpy(stored + slots.current * SLOT_BYTES + at, slot + at, SECTOR);
        else
            is_whole = false;
    }
    return is_whole;
}

static bool loads(uint8_t letter, size_t length)
{
    static uint8_t content[SLOT_CONTENT_MAX];
    size_t found;

    if (!slots_load(&slots, stored, content, &found))
        return false;
    assert_int_equal(found, length);
    for (size_t i = 0; i < length; i += 61)
        assert_int_equal(content[i], letter);
    return true;
}

static void a_torn_save_leaves_the_state_before(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    uint8_t letter = 0;
    size_t length = 0;

    (void)state;
    slots_format(&slots, stored);
    for (int step = 1; step <= 1000; step++) {
        size_t tried = g_rand_int_range(random, 0, step % 9 ? 8000 : SLOT_CONTENT_MAX + 1);
        uint32_t kept[] = {UINT32_MAX, g_rand_int(random), 0x0f0f0f0f, 0xf0f0f0f0, 0xff, ~0xffU};

        if (save(step, tried, kept[g_rand_int_range(random, 0, G_N_ELEMENTS(kept))])) {
            letter = step;
            length = tried;
        }
        assert_true(loads(letter, length));
    }
}

static void damage_counts_in_the_newest_slot_alone(void **state)
{
    (void)state;
    slots_format(&slots, stored);
    save('a', 5000, UINT32_MAX);
    save('b', 5000, UINT32_MAX);

    size_t newest = slots.current;

    for (size_t at = 0; at < SLOTS_BYTES; at += SECTOR + 1) {
        bool matters = at / SLOT_BYTES == newest && at % SLOT_BYTES < 2 * (size_t)IO_PAGE;

        stored[at] ^= 1;
        assert_int_equal(loads('b', 5000), !matters);
        stored[at] ^= 1;
    }
    memset(stored + newest * SLOT_BYTES, 0, IO_PAGE);
    assert_false(loads('a', 5000));
}

#define records_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        records_test(records_agree_with_an_array),
        records_test(a_search_reads_only_the_way_to_what_it_finds),
        records_test(a_damaged_record_stays_so_until_it_is_put),
        records_test(a_damaged_index_hides_nothing),
        records_test(putting_again_mends_a_level_that_a_cut_lost),
        cmocka_unit_test(a_torn_save_leaves_the_state_before),
        cmocka_unit_test(damage_counts_in_the_newest_slot_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
