#include "controlplane/delta/index.h"

#include <glib.h>
#include <pthread.h>

/* A slot holds a place in the ring, and above that some bits of the sum, to spare most looks. */
enum {
    SLOTS_AN_ENTRY = 4,
    PLACE_MASK = INDEX_ENTRIES_MAX - 1,
};

G_STATIC_ASSERT(sizeof(struct known_block) + SLOTS_AN_ENTRY * sizeof(uint32_t) ==
                INDEX_BYTES_AN_ENTRY);

/* What a byte adds to a sum as it enters a block, and what it has become when it leaves. */
static uint64_t entering[256];
static uint64_t leaving[256];

static void make_tables(void)
{
    static const uint8_t zeros[DELTA_BLOCK];

    for (unsigned value = 0; value < 256; value++) {
        entering[value] = linear_sum(0, &(uint8_t){value}, 1);
        leaving[value] = linear_sum(entering[value], zeros, DELTA_BLOCK);
    }
}

uint64_t index_capacity_for(uint64_t base_size)
{
    uint64_t capacity = 16;

    while (capacity < INDEX_ENTRIES_MAX && capacity / 2 < base_size / DELTA_BLOCK)
        capacity *= 2;
    return capacity;
}

void index_init(struct block_index *index, uint64_t capacity)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_tables);
    *index = (struct block_index){.capacity = capacity,
                                  .ring = g_new(struct known_block, capacity),
                                  .slots = g_new0(uint32_t, capacity * SLOTS_AN_ENTRY)};
}

void index_clear(struct block_index *index)
{
    g_free(index->ring);
    g_free(index->slots);
}

static uint32_t *slot_for(const struct block_index *index, uint64_t sum)
{
    return &index->slots[sum & (index->capacity * SLOTS_AN_ENTRY - 1)];
}

static uint32_t tag_of(uint64_t sum)
{
    return (uint32_t)(sum >> 32) & ~(uint32_t)PLACE_MASK;
}

static uint64_t place_of(const struct block_index *index, uint64_t entry)
{
    return entry & (index->capacity - 1);
}

void index_add(struct block_index *index, struct known_block block)
{
    uint64_t place = place_of(index, index->count++);

    index->ring[place] = block;
    *slot_for(index, block.sum) = tag_of(block.sum) | (uint32_t)place;
}

static uint64_t oldest(const struct block_index *index)
{
    return index->count - MIN(index->count, index->capacity);
}

const struct known_block *index_get(const struct block_index *index, uint64_t entry)
{
    return entry >= oldest(index) && entry < index->count ? &index->ring[place_of(index, entry)]
                                                          : NULL;
}

uint64_t index_seek(const struct block_index *index, uint64_t offset)
{
    uint64_t low = oldest(index);

    for (uint64_t high = index->count; low < high;) {
        uint64_t middle = low + (high - low) / 2;

        if (index->ring[place_of(index, middle)].number * DELTA_BLOCK < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline uint64_t find(const struct block_index *index, uint64_t sum)
{
    uint32_t place = *slot_for(index, sum) ^ tag_of(sum);

    if (place >= MIN(index->count, index->capacity) || index->ring[place].sum != sum)
        return NO_ENTRY;
    return oldest(index) + place_of(index, place - oldest(index));
}

uint64_t index_find(const struct block_index *index, uint64_t sum)
{
    return find(index, sum);
}

uint64_t index_roll(const struct block_index *index, const uint8_t *data, uint64_t sum, size_t most,
                    size_t *distance)
{
    for (size_t at = 0; at < most; at++) {
        sum = entering[(uint8_t)sum ^ data[at + DELTA_BLOCK]] ^ (sum >> 8 ^ leaving[data[at]]);

        uint64_t entry = find(index, sum);

        if (entry != NO_ENTRY) {
            *distance = at + 1;
            return entry;
        }
    }
    return NO_ENTRY;
}
