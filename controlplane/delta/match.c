#include "controlplane/delta/match.h"

#include "dataplane/chunk.h"

/*
 * Rolling costs twenty times what a block's sum does. To roll over one block is enough to find a
 * match of two, and its beginning is found from there. So in new content only some are rolled over.
 */
enum {
    EAGER_ROLLS = 4,
    BLOCKS_A_ROLL = 16,
    LONG_MATCH = 8 * DELTA_BLOCK, /* a shorter one may be of something that is everywhere */
};

G_STATIC_ASSERT(CHUNK_PAYLOAD / DELTA_BLOCK < RECIPE_EDITS_MAX);

struct scan {
    const struct block_index *index;
    struct bytes data;
    size_t at;
    size_t settled;    /* the recipe has all before this */
    uint64_t expected; /* the entry that `at` has if nothing moved */
};

uint64_t match_place(const struct matcher *matcher, uint64_t offset)
{
    return matcher->shift < 0 && offset < (uint64_t)-matcher->shift ? 0 : offset + matcher->shift;
}

static bool has_sum(const struct block_index *index, uint64_t entry, uint64_t sum)
{
    const struct known_block *block = index_get(index, entry);

    return block && block->sum == sum;
}

/* Moves `at` to what it finds. */
static uint64_t look(struct scan *scan, uint64_t misses)
{
    const uint8_t *block = scan->data.data + scan->at;
    uint64_t sum = block_sum(block);

    if (has_sum(scan->index, scan->expected, sum))
        return scan->expected;

    uint64_t entry = index_find(scan->index, sum);
    size_t most = MIN(DELTA_BLOCK - 1, scan->data.length - scan->at - DELTA_BLOCK);
    size_t distance = 0;

    if (entry == NO_ENTRY && (misses < EAGER_ROLLS || misses % BLOCKS_A_ROLL == 0))
        entry = index_roll(scan->index, block, sum, most, &distance);
    scan->at += distance;
    return entry;
}

/* Takes the block at `at`, and those before it that match too. */
static void keep(struct scan *scan, uint64_t entry, struct recipe *recipe)
{
    size_t start = scan->at;
    uint64_t first = entry;

    while (start - scan->settled >= DELTA_BLOCK &&
           has_sum(scan->index, first - 1, block_sum(scan->data.data + start - DELTA_BLOCK))) {
        start -= DELTA_BLOCK;
        first--;
    }
    recipe_add(recipe, (struct edit){.literal = start - scan->settled});
    for (; first <= entry; first++)
        recipe_add(recipe,
                   (struct edit){.kept = DELTA_BLOCK,
                                 .from = index_get(scan->index, first)->number * DELTA_BLOCK});
    scan->settled = scan->at += DELTA_BLOCK;
    scan->expected = entry + 1;
}

static void shorten(struct store_piece *piece, size_t excess)
{
    struct store_run *last = &piece->runs[piece->run_count - 1];

    if (excess == 0 || piece->length < CHUNK_PAYLOAD || excess >= last->length)
        return;
    last->length -= excess;
    piece->length -= excess;
    piece->end = last->offset + last->length;
}

static void learn_shift(struct matcher *matcher, uint64_t offset, const struct recipe *recipe)
{
    for (const struct edit *edit = recipe->edits; edit < recipe->edits + recipe->count; edit++) {
        offset += edit->literal;
        if (edit->kept >= LONG_MATCH)
            matcher->shift = (int64_t)(edit->from - offset);
        offset += edit->kept;
    }
}

void match_blocks(struct matcher *matcher, const struct block_index *index,
                  struct store_piece *piece, struct recipe *recipe)
{
    recipe->count = recipe->literal = 0;
    if (piece->run_count == 0)
        return;

    struct scan scan = {index,
                        {piece->data, piece->length},
                        .expected = index_seek(index, match_place(matcher, piece->runs[0].offset))};

    while (scan.at + DELTA_BLOCK <= piece->length) {
        uint64_t entry = look(&scan, matcher->misses);

        if (entry == NO_ENTRY) {
            matcher->misses++;
            scan.at += DELTA_BLOCK;
            scan.expected++;
        } else {
            matcher->misses = 0;
            keep(&scan, entry, recipe);
        }
    }
    shorten(piece, piece->length - scan.at);
    recipe_add(recipe, (struct edit){.literal = piece->length - scan.settled});
    if (piece->run_count == 1)
        learn_shift(matcher, piece->runs[0].offset, recipe);
}

void match_by_guess(uint64_t base_size, const struct store_piece *piece, struct recipe *recipe)
{
    recipe->count = recipe->literal = 0;
    for (const struct store_run *run = piece->runs; run < piece->runs + piece->run_count; run++) {
        uint32_t kept = MIN(run->length, base_size - MIN(base_size, run->offset));

        if (kept < RECIPE_KEPT_MIN)
            kept = 0;
        recipe_add(recipe, (struct edit){.kept = kept, .from = run->offset});
        recipe_add(recipe, (struct edit){.literal = run->length - kept});
    }
}
