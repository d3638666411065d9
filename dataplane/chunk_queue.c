#include "dataplane/chunk_queue.h"

#include "dataplane/memory.h"

enum {
    FIRST_CAPACITY = 16
};

static struct chunk **slot(const struct chunk_queue *queue, size_t index)
{
    return &queue->slots[(queue->first + index) & (queue->capacity - 1)];
}

static void grow(struct chunk_queue *queue)
{
    size_t capacity = queue->capacity == 0 ? FIRST_CAPACITY : queue->capacity * 2;
    struct chunk **slots = memory_zeroed(capacity * sizeof(struct chunk *));
    for (size_t i = 0; i < queue->count; i++)
        slots[i] = *slot(queue, i);
    free(queue->slots);
    *queue = (struct chunk_queue){.slots = slots, .capacity = capacity, .count = queue->count};
}

void chunk_queue_push(struct chunk_queue *queue, struct chunk *chunk)
{
    if (queue->count == queue->capacity)
        grow(queue);
    *slot(queue, queue->count++) = chunk;
}

struct chunk *chunk_queue_peek(const struct chunk_queue *queue)
{
    return queue->count == 0 ? NULL : *slot(queue, 0);
}

struct chunk *chunk_queue_pop(struct chunk_queue *queue)
{
    if (queue->count == 0)
        return NULL;
    struct chunk *chunk = *slot(queue, 0);
    queue->first++;
    queue->count--;
    return chunk;
}

void chunk_queue_move(struct chunk_queue *to, struct chunk_queue *from)
{
    while (from->count > 0)
        chunk_queue_push(to, chunk_queue_pop(from));
}

void chunk_queue_clear(struct chunk_queue *queue)
{
    while (queue->count > 0)
        chunk_unref(chunk_queue_pop(queue));
    free(queue->slots);
    *queue = (struct chunk_queue){0};
}
