#include "dataplane/fifo.h"

#include "dataplane/memory.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 8
};

static void grow(struct fifo *fifo)
{
    size_t capacity = fifo->capacity == 0 ? FIRST_CAPACITY : 2 * fifo->capacity;
    uint8_t *items = memory_checked(malloc(capacity * fifo->item_size));
    for (size_t i = 0; i < fifo->count; i++)
        memcpy(items + i * fifo->item_size, fifo_at(fifo, i), fifo->item_size);
    free(fifo->items);
    fifo->items = items;
    fifo->capacity = capacity;
    fifo->head = 0;
}

void *fifo_push(struct fifo *fifo)
{
    if (fifo->count == fifo->capacity)
        grow(fifo);
    return memset(fifo_at(fifo, fifo->count++), 0, fifo->item_size);
}

void fifo_clear(struct fifo *fifo)
{
    free(fifo->items);
    *fifo = (struct fifo){.item_size = fifo->item_size};
}
