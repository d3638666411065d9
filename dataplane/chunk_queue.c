#include "dataplane/chunk_queue.h"

void chunk_queue_push(struct chunk_queue *queue, struct chunk *chunk)
{
    queue->chunks.item_size = sizeof(struct chunk *);
    *(struct chunk **)fifo_push(&queue->chunks) = chunk;
}

struct chunk *chunk_queue_peek(const struct chunk_queue *queue)
{
    return queue->chunks.count == 0 ? NULL : *(struct chunk **)fifo_at(&queue->chunks, 0);
}

struct chunk *chunk_queue_pop(struct chunk_queue *queue)
{
    struct chunk *chunk = chunk_queue_peek(queue);
    if (queue->chunks.count > 0)
        fifo_pop(&queue->chunks);
    return chunk;
}

void chunk_queue_move(struct chunk_queue *to, struct chunk_queue *from)
{
    while (from->chunks.count > 0)
        chunk_queue_push(to, chunk_queue_pop(from));
}

void chunk_queue_clear(struct chunk_queue *queue)
{
    while (queue->chunks.count > 0)
        chunk_unref(chunk_queue_pop(queue));
    fifo_clear(&queue->chunks);
}
