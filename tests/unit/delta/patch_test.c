/* From a base's sums to patches and back to the file, in memory. */
#include "controlplane/delta/match.h"
#include "controlplane/overwrite/patch.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    BASE_SIZE = 1024 * 1024 + 77,
    SEEDS = 100,
    MUTATIONS = 20000,
    /* Up to a block at either end of a change, and the blocks between two rolls. */
    WASTE_A_CHANGE = 19 * DELTA_BLOCK,
};

static const struct proof_key KEY = {{1, 2}};
static struct chunk_pool *pool;
static uint8_t made[CHUNK_PAYLOAD];

static void insert_noise(GByteArray *content, size_t at, size_t length, GRand *random, int values)
{
    size_t rest = content->len - at;

    g_byte_array_set_size(content, content->len + length);
    memmove(content->data + at + length, content->data + at, rest);
    for (size_t i = 0; i < length; i++)
        content->data[at + i] = (uint8_t)(g_rand_int(random) % values);
}

static GByteArray *noise(size_t length, GRand *random, int values)
{
    GByteArray *content = g_byte_array_sized_new(length);

    insert_noise(content, 0, length, random, values);
    return content;
}

static GByteArray *copy_of(const GByteArray *content)
{
    return g_byte_array_append(g_byte_array_new(), content->data, content->len);
}

static void index_base(struct block_index *index, const GByteArray *base, uint64_t capacity)
{
    index_init(index, capacity);
    for (uint64_t number = 0; number < base->len / DELTA_BLOCK; number++)
        index_add(index,
                  (struct known_block){number, block_sum(base->data + number * DELTA_BLOCK)});
}

static bool read_base(void *context, uint64_t offset, uint8_t *data, size_t length)
{
    const GByteArray *base = context;

    assert_true(offset <= base->len && length <= base->len - offset);
    memcpy(data, base->data + offset, length);
    return true;
}

static struct chunk *patch_from(const GByteArray *file, uint64_t offset, struct matcher *matcher,
                                const struct block_index *index)
{
    struct patch_writer writer;
    struct patch_step step;

    patch_begin(&writer, chunk_take(pool, CHUNK_CAPACITY));
    do {
        uint32_t length = MIN(CHUNK_PAYLOAD, file->len - offset);

        step.piece = (struct store_piece){
            offset, offset + length, file->data + offset, length, 1, {{offset, length}}, NULL};
        match_blocks(matcher, index, &step.piece, &step.recipe);
        step.recipe.proof = proof_of(&KEY, (struct bytes){step.piece.data, step.piece.length});
        offset = step.piece.end;
    } while (patch_add(&writer, &step) && offset < file->len);
    return patch_finish(&writer, 7, &KEY);
}

/* Returns whether each piece had its proof. */
static bool apply(const struct chunk *chunk, GByteArray *base, GByteArray *result)
{
    struct message message;
    struct patch patch;
    struct patch_step step;
    const uint8_t *literals;

    if (!message_open(chunk, &message) || !patch_open(&message, &patch))
        return false;
    while (patch.steps > 0) {
        if (!patch_next(&patch, base->len, &step, &literals))
            return false;
        assert_true(recipe_follow(&step.recipe, literals, read_base, base, made));

        struct proof proof = proof_of(&patch.key, (struct bytes){made, step.piece.length});

        if (memcmp(&proof, &step.recipe.proof, sizeof(proof)) != 0)
            return false;
        g_byte_array_append(result, made, step.piece.length);
    }
    return true;
}

/* Returns the bytes of its patches. */
static size_t transfer(GByteArray *base, const GByteArray *file, uint64_t capacity)
{
    g_autoptr(GByteArray) result = g_byte_array_new();
    struct matcher matcher = {0};
    struct block_index index;
    size_t cost = 0;

    index_base(&index, base, capacity);
    while (result->len < file->len) {
        struct chunk *chunk = patch_from(file, result->len, &matcher, &index);

        assert_true(message_is_intact(chunk));
        assert_true(apply(chunk, base, result));
        cost += chunk->length;
        chunk_unref(chunk);
    }
    assert_int_equal(result->len, file->len);
    assert_int_equal(memcmp(result->data, file->data, file->len), 0);
    index_clear(&index);
    return cost;
}

/* Overwrites, inserts, deletes or moves something. Returns what that may cost. */
static size_t change(GByteArray *file, GRand *random)
{
    size_t length = 1 + g_rand_int(random) % (1U << g_rand_int_range(random, 1, 18));
    size_t at = g_rand_int(random) % (file->len - length);
    int kind = g_rand_int_range(random, 0, 4);

    if (kind == 0) {
        g_autofree uint8_t *moved = g_memdup2(file->data + at, length);

        g_byte_array_remove_range(file, at, length);
        g_byte_array_prepend(file, moved, length);
        return (size_t)2 * WASTE_A_CHANGE;
    }
    if (kind != 1)
        g_byte_array_remove_range(file, at, length);
    if (kind != 2)
        insert_noise(file, at, length, random, 256);
    return (kind != 2 ? length : 0) + WASTE_A_CHANGE;
}

static void any_changes_are_made_again_at_about_their_own_cost(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GByteArray) base = noise(BASE_SIZE, random, seed % 5 ? 256 : 1 + seed % 2);
        g_autoptr(GByteArray) file = copy_of(base);
        size_t most = DELTA_BLOCK;

        for (unsigned changes = seed % 6; changes > 0; changes--)
            most += change(file, random);
        assert_in_range(transfer(base, file, index_capacity_for(base->len)), 1, most);
    }
}

static void a_small_insertion_costs_one_block(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GByteArray) base = noise(BASE_SIZE, random, 256);
    g_autoptr(GByteArray) file = copy_of(base);

    (void)state;
    insert_noise(file, 12345, 10, random, 256);
    assert_in_range(transfer(base, file, index_capacity_for(base->len)), DELTA_BLOCK,
                    DELTA_BLOCK * 3 / 2);
}

static void a_full_index_forgets_its_oldest_blocks(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    g_autoptr(GByteArray) base = noise((size_t)400 * DELTA_BLOCK, random, 256);

    (void)state;
    assert_in_range(transfer(base, base, 128), 272 * DELTA_BLOCK, 280 * DELTA_BLOCK);
    assert_int_equal(index_capacity_for(UINT64_C(1) << 40), INDEX_ENTRIES_MAX);
}

static void a_guess_keeps_each_run_as_far_as_the_base_goes(void **state)
{
    struct store_piece piece = {.run_count = 3, .runs = {{0, 4096}, {8192, 4096}, {20480, 100}}};
    const struct edit expected[] = {{0, 4096, 0}, {0, 1808, 8192}};
    struct recipe recipe;

    (void)state;
    match_by_guess(10000, &piece, &recipe);
    assert_int_equal(recipe.count, 3);
    assert_memory_equal(recipe.edits, expected, sizeof(expected));
    assert_int_equal(recipe.literal, 4096 - 1808 + 100);
}

static void blocks_with_one_sum_have_two_proofs(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    g_autoptr(GByteArray) base = noise(DELTA_BLOCK, random, 256);
    g_autoptr(GByteArray) file = noise(DELTA_BLOCK, random, 256);
    g_autoptr(GByteArray) result = g_byte_array_new();
    struct block_index index;

    (void)state;
    for (int i = 0; i < 2; i++) {
        uint8_t *data = (i == 0 ? base : file)->data;
        uint64_t own = htole64(linear_sum(0, data, DELTA_BLOCK - sizeof(own)));

        memcpy(data + DELTA_BLOCK - sizeof(own), &own, sizeof(own));
    }
    index_base(&index, base, 16);

    struct chunk *chunk = patch_from(file, 0, &(struct matcher){0}, &index);

    assert_in_range(chunk->length, 1, DELTA_BLOCK / 2);
    assert_false(apply(chunk, base, result));
    chunk_unref(chunk);
    index_clear(&index);
}

static void no_mutation_reads_outside_the_base_or_makes_other_bytes(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    g_autoptr(GByteArray) base = noise((size_t)8 * DELTA_BLOCK, random, 256);
    g_autoptr(GByteArray) file = copy_of(base);
    struct block_index index;

    (void)state;
    insert_noise(file, (size_t)5 * DELTA_BLOCK, 9, random, 256);
    insert_noise(file, DELTA_BLOCK, 3, random, 256);
    index_base(&index, base, 16);

    struct chunk *chunk = patch_from(file, 0, &(struct matcher){0}, &index);
    g_autofree uint8_t *sound = g_memdup2(chunk->data, chunk->length);

    for (int i = 0; i < MUTATIONS; i++) {
        g_autoptr(GByteArray) result = g_byte_array_new();

        memcpy(chunk->data, sound, chunk->length);
        for (int bytes = 0; bytes <= i % 3; bytes++)
            chunk->data[g_rand_int(random) % chunk->length] = (uint8_t)g_rand_int(random);
        if (apply(chunk, base, result))
            assert_true(result->len == file->len && !memcmp(result->data, file->data, file->len));
    }
    chunk_unref(chunk);
    index_clear(&index);
}

static void the_largest_step_fits_in_a_message(void **state)
{
    struct patch_step step = {
        .piece = {INT64_MAX / 2, INT64_MAX, made, CHUNK_PAYLOAD, STORE_RUNS_MAX}};
    struct patch_writer writer;

    (void)state;
    for (size_t i = 0; i < STORE_RUNS_MAX; i++)
        step.piece.runs[i] =
            (struct store_run){step.piece.offset + i * 4096, CHUNK_PAYLOAD / STORE_RUNS_MAX};
    match_by_guess(0, &step.piece, &step.recipe);
    patch_begin(&writer, chunk_take(pool, CHUNK_CAPACITY));
    assert_true(patch_add(&writer, &step));
    assert_false(patch_add(&writer, &step));
    chunk_unref(patch_finish(&writer, UINT64_MAX, &KEY));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_changes_are_made_again_at_about_their_own_cost),
        cmocka_unit_test(a_small_insertion_costs_one_block),
        cmocka_unit_test(a_full_index_forgets_its_oldest_blocks),
        cmocka_unit_test(a_guess_keeps_each_run_as_far_as_the_base_goes),
        cmocka_unit_test(blocks_with_one_sum_have_two_proofs),
        cmocka_unit_test(no_mutation_reads_outside_the_base_or_makes_other_bytes),
        cmocka_unit_test(the_largest_step_fits_in_a_message),
    };

    pool = chunk_pool_new();

    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    chunk_pool_free(pool);
    return failures;
}
