#include "dataplane/link/ring.h"

#include "dataplane/memory.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 8
};

static void grow(struct ring *ring)
{
    size_t capacity = ring->capacity == 0 ? FIRST_CAPACITY : 2 * ring->capacity;
    uint8_t *items = memory_checked(malloc(capacity * ring->item_size));
    for (size_t i = 0; i < ring->count; i++)
        memcpy(items + i * ring->item_size, ring_at(ring, i), ring->item_size);
    free(ring->items);
    ring->items = items;
    ring->capacity = capacity;
    ring->head = 0;
}

void *ring_push(struct ring *ring)
{
    if (ring->count == ring->capacity)
        grow(ring);
    return memset(ring_at(ring, ring->count++), 0, ring->item_size);
}

void ring_clear(struct ring *ring)
{
    free(ring->items);
    *ring = (struct ring){.item_size = ring->item_size};
}
