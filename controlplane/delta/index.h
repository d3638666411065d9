/*
 * The latest sums that have come of a base, in the order of its blocks. An *entry* counts them from
 * the first that ever came; holes have none. One thread at a time.
 */
#pragma once

#include "controlplane/delta/block.h"

#include <stdbool.h>

#define NO_ENTRY UINT64_MAX

enum {
    INDEX_ENTRIES_MAX = 1 << 18,
    INDEX_BYTES_AN_ENTRY = 32,
};

struct known_block {
    uint64_t number; /* in the base */
    uint64_t sum;
};

struct block_index {
    uint64_t capacity; /* older entries than so many are forgotten */
    uint64_t count;
    struct known_block *ring;
    uint32_t *slots; /* by sum; of two that want a slot the later has it */
};

/* A power of two, up to INDEX_ENTRIES_MAX. */
uint64_t index_capacity_for(uint64_t base_size);
void index_init(struct block_index *index, uint64_t capacity);
void index_clear(struct block_index *index);

/* Block numbers ascend. */
void index_add(struct block_index *index, struct known_block block);

/* NULL if it is forgotten, or has not come. */
const struct known_block *index_get(const struct block_index *index, uint64_t entry);
/* The first entry of a block that begins at `offset` or later; `count` if there is none. */
uint64_t index_seek(const struct block_index *index, uint64_t offset);
/* An entry with this sum, or NO_ENTRY. It can miss one. */
uint64_t index_find(const struct block_index *index, uint64_t sum);
/*
 * index_find() for the blocks that begin at data + 1 up to data + `most`, given the sum of the one
 * at `data`. Sets `*distance` to that of the first that is found.
 */
uint64_t index_roll(const struct block_index *index, const uint8_t *data, uint64_t sum, size_t most,
                    size_t *distance);
