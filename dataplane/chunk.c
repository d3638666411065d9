#include "dataplane/chunk.h"

#include "dataplane/memory.h"
#include "dataplane/slabs.h"

#include <assert.h>
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/mman.h>

enum {
    ALWAYS_KEPT = 4
};

struct chunk_pool {
    pthread_mutex_t lock;
    struct chunk *free; /* a stack */
    size_t free_count;
    size_t fewest_free; /* since the last trim: so many at the bottom of the stack lay unused */
    size_t total_count;
    struct slabs *slabs; /* of a resident pool */
};

/* Mapped one by one, so that each can go back to the system whatever its neighbours do. */
static void *map_buffer(void)
{
    void *data = mmap(NULL, CHUNK_CAPACITY, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return memory_checked(data == MAP_FAILED ? NULL : data);
}

static struct chunk *map_chunk(struct chunk_pool *pool)
{
    struct chunk *chunk = memory_zeroed(sizeof(*chunk));
    chunk->data = pool->slabs != NULL ? slabs_cut(pool->slabs, CHUNK_CAPACITY) : map_buffer();
    chunk->pool = pool;
    return chunk;
}

static void unmap_chunks(struct chunk *chunk)
{
    while (chunk != NULL) {
        struct chunk *next = chunk->next_free;
        ASAN_UNPOISON_MEMORY_REGION(chunk->data, CHUNK_CAPACITY);
        if (chunk->pool->slabs == NULL)
            munmap(chunk->data, CHUNK_CAPACITY);
        free(chunk);
        chunk = next;
    }
}

struct chunk_pool *chunk_pool_new(void)
{
    struct chunk_pool *pool = memory_zeroed(sizeof(*pool));
    pthread_mutex_init(&pool->lock, NULL);
    return pool;
}

struct chunk_pool *chunk_pool_new_resident(int node)
{
    struct chunk_pool *pool = chunk_pool_new();
    pool->slabs = slabs_new(node);
    return pool;
}

void chunk_pool_free(struct chunk_pool *pool)
{
    assert(pool->free_count == pool->total_count);
    unmap_chunks(pool->free);
    slabs_free(pool->slabs);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

/* Not done as chunks come back: faulting a buffer in again costs more than sealing it. */
void chunk_pool_trim(struct chunk_pool *pool)
{
    if (pool->slabs != NULL)
        return;
    pthread_mutex_lock(&pool->lock);
    size_t surplus = pool->fewest_free > ALWAYS_KEPT ? pool->fewest_free - ALWAYS_KEPT : 0;
    pool->free_count -= surplus;
    pool->total_count -= surplus;
    pool->fewest_free = pool->free_count;
    struct chunk **end = &pool->free;
    for (size_t i = 0; i < pool->free_count; i++)
        end = &(*end)->next_free;
    struct chunk *unused = *end;
    *end = NULL;
    pthread_mutex_unlock(&pool->lock);
    unmap_chunks(unused);
}

size_t chunk_pool_bytes(struct chunk_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    size_t count = pool->total_count;
    pthread_mutex_unlock(&pool->lock);
    return count * CHUNK_CAPACITY;
}

static struct chunk *take_small(size_t size)
{
    struct chunk *chunk = memory_checked(malloc(sizeof(*chunk) + size));
    chunk->data = (uint8_t *)(chunk + 1);
    chunk->pool = NULL;
    return chunk;
}

static struct chunk *take_pooled(struct chunk_pool *pool, size_t size)
{
    pthread_mutex_lock(&pool->lock);
    struct chunk *chunk = pool->free;
    if (chunk == NULL) {
        pool->total_count++;
    } else {
        pool->free = chunk->next_free;
        if (--pool->free_count < pool->fewest_free)
            pool->fewest_free = pool->free_count;
    }
    pthread_mutex_unlock(&pool->lock);

    if (chunk == NULL)
        chunk = map_chunk(pool);
    ASAN_POISON_MEMORY_REGION(chunk->data, CHUNK_CAPACITY);
    ASAN_UNPOISON_MEMORY_REGION(chunk->data, size);
    return chunk;
}

struct chunk *chunk_take(struct chunk_pool *pool, size_t size)
{
    assert(size <= CHUNK_CAPACITY);
    struct chunk *chunk = size <= CHUNK_SMALL ? take_small(size) : take_pooled(pool, size);
    chunk->length = 0;
    chunk->next_free = NULL;
    atomic_init(&chunk->references, 1);
    return chunk;
}

struct chunk *chunk_ref(struct chunk *chunk)
{
    atomic_fetch_add_explicit(&chunk->references, 1, memory_order_relaxed);
    return chunk;
}

void chunk_unref(struct chunk *chunk)
{
    if (chunk == NULL || atomic_fetch_sub_explicit(&chunk->references, 1, memory_order_acq_rel) > 1)
        return;
    struct chunk_pool *pool = chunk->pool;
    if (pool == NULL) {
        free(chunk);
        return;
    }
    ASAN_POISON_MEMORY_REGION(chunk->data, CHUNK_CAPACITY);
    pthread_mutex_lock(&pool->lock);
    chunk->next_free = pool->free;
    pool->free = chunk;
    pool->free_count++;
    pthread_mutex_unlock(&pool->lock);
}

struct chunk *chunk_fit(struct chunk *chunk)
{
    if (chunk->pool == NULL || chunk->length > CHUNK_SMALL)
        return chunk;
    struct chunk *copy = chunk_take(chunk->pool, chunk->length);
    copy->length = chunk->length;
    memcpy(copy->data, chunk->data, chunk->length);
    chunk_unref(chunk);
    return copy;
}
