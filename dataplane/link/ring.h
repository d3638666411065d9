/* A queue of equal-sized items that grows as needed. Pushing moves the items. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Set `item_size` and zero the rest. */
struct ring {
    uint8_t *items;
    size_t item_size;
    size_t capacity; /* a power of two */
    size_t head;
    size_t count;
};

/* Adds a zeroed item at the back. */
void *ring_push(struct ring *ring);
/* Leaves it empty and usable. */
void ring_clear(struct ring *ring);

static inline void *ring_at(const struct ring *ring, size_t index)
{
    return ring->items + ((ring->head + index) & (ring->capacity - 1)) * ring->item_size;
}

static inline void ring_pop(struct ring *ring)
{
    ring->head++;
    ring->count--;
}
