/* Finds what of a file's pieces, taken in order, its base has. These set no proof. */
#pragma once

#include "controlplane/delta/index.h"
#include "controlplane/delta/recipe.h"

/* Begins as zeros. */
struct matcher {
    int64_t shift;   /* from the file to the base, at the last long match */
    uint64_t misses; /* blocks since the last match */
};

/* Where in the base the file's `offset` is likely to be. */
uint64_t match_place(const struct matcher *matcher, uint64_t offset);

/*
 * A piece of CHUNK_PAYLOAD bytes that ends inside a block is shortened, so that the next can begin
 * with that block.
 */
void match_blocks(struct matcher *matcher, const struct block_index *index,
                  struct store_piece *piece, struct recipe *recipe);

/* Takes it on trust that the base has the same at the same offsets, as far as it goes. */
void match_by_guess(uint64_t base_size, const struct store_piece *piece, struct recipe *recipe);
