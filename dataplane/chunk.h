/* Counted buffers. A message is one chunk, and many transmit queues may hold the same one. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CHUNK_PAYLOAD = 256 * 1024,            /* file content in a full message */
    CHUNK_CAPACITY = CHUNK_PAYLOAD + 4096, /* the same and what describes it */
    CHUNK_SMALL = 16 * 1024,               /* up to here a chunk takes only what it needs */
    CHUNK_OVERHEAD = 256,
};

struct chunk_pool;

/* Whoever takes a chunk fills it. Once a second reference exists, nobody writes to it. */
struct chunk {
    uint8_t *data; /* page-aligned unless the chunk is small */
    uint32_t length;
    atomic_uint references;
    struct chunk_pool *pool; /* NULL for a small chunk */
    struct chunk *next_free;
};

/*
 * A pool hands out the buffer that was freed last, which is the likeliest to be in cache. It does
 * not refuse: the streams' windows bound what is out at once. All calls are safe on any thread.
 */
struct chunk_pool *chunk_pool_new(void);
/*
 * The same for dedicated cores: its buffers lie in huge pages if there are any, on the NUMA `node`
 * if that is not -1, and are never trimmed.
 */
struct chunk_pool *chunk_pool_new_resident(int node);
/* Every chunk must be back. */
void chunk_pool_free(struct chunk_pool *pool);
/* Gives back to the system all but a few of the buffers that lay unused since the last call. */
void chunk_pool_trim(struct chunk_pool *pool);
/* The memory in full-size buffers, in use or not. */
size_t chunk_pool_bytes(struct chunk_pool *pool);

/* A chunk with room for `size` bytes, at most CHUNK_CAPACITY: one reference, length 0. */
struct chunk *chunk_take(struct chunk_pool *pool, size_t size);
struct chunk *chunk_ref(struct chunk *chunk);
/* Accepts NULL. */
void chunk_unref(struct chunk *chunk);
/* Swaps a reference for one to the same bytes in no more memory than their chunk_cost(). */
struct chunk *chunk_fit(struct chunk *chunk);

/* The memory that a message of this length stands for. Windows and credit count in this unit. */
static inline size_t chunk_cost(size_t length)
{
    return length > CHUNK_SMALL ? CHUNK_CAPACITY : length + CHUNK_OVERHEAD;
}
