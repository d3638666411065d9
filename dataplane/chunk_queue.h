/* First in, first out. It holds a reference to each chunk. Zeroed is empty. One thread at a time.
 */
#pragma once

#include "dataplane/chunk.h"
#include "dataplane/fifo.h"

struct chunk_queue {
    struct fifo chunks;
};

void chunk_queue_push(struct chunk_queue *queue, struct chunk *chunk);

/* Both return NULL if the queue is empty. */
struct chunk *chunk_queue_peek(const struct chunk_queue *queue);
struct chunk *chunk_queue_pop(struct chunk_queue *queue);

/* Appends all of `from` to `to`. */
void chunk_queue_move(struct chunk_queue *to, struct chunk_queue *from);

/* Drops the chunks and frees the slots. */
void chunk_queue_clear(struct chunk_queue *queue);
