/* A queue of equal-sized items that grows as needed. Pushing moves the items. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Set `item_size` and zero the rest. */
struct fifo {
    uint8_t *items;
    size_t item_size;
    size_t capacity; /* a power of two */
    size_t head;
    size_t count;
};

/* Adds a zeroed item at the back. */
void *fifo_push(struct fifo *fifo);
/* Leaves it empty and usable. */
void fifo_clear(struct fifo *fifo);

static inline void *fifo_at(const struct fifo *fifo, size_t index)
{
    return fifo->items + ((fifo->head + index) & (fifo->capacity - 1)) * fifo->item_size;
}

static inline void fifo_pop(struct fifo *fifo)
{
    fifo->head++;
    fifo->count--;
}
