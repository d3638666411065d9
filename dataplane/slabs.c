#include "dataplane/slabs.h"

#include "dataplane/memory.h"
#include "nic/pages.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>

enum {
    /* Chunks leave a ninth of one huge page over, and a twentieth of two. */
    SLAB_SIZE = 2 * HUGE_PAGE,
};

struct slab {
    struct slab *next;
    uint8_t *start;
    size_t used;
};

struct slabs {
    pthread_mutex_t lock;
    struct slab *newest;
    int node;
};

struct slabs *slabs_new(int node)
{
    struct slabs *slabs = memory_zeroed(sizeof(*slabs));
    pthread_mutex_init(&slabs->lock, NULL);
    slabs->node = node;
    return slabs;
}

void slabs_free(struct slabs *slabs)
{
    if (slabs == NULL)
        return;
    while (slabs->newest != NULL) {
        struct slab *slab = slabs->newest;
        slabs->newest = slab->next;
        munmap(slab->start, SLAB_SIZE);
        free(slab);
    }
    pthread_mutex_destroy(&slabs->lock);
    free(slabs);
}

static uint8_t *map_transparent(int node)
{
    uint8_t *wider = memory_checked(pages_map(SLAB_SIZE + HUGE_PAGE, node));
    size_t before = -(uintptr_t)wider % HUGE_PAGE;
    uint8_t *start = wider + before;
    if (before > 0)
        munmap(wider, before);
    munmap(start + SLAB_SIZE, HUGE_PAGE - before);
    (void)madvise(start, SLAB_SIZE, MADV_HUGEPAGE);
    return start;
}

void *slabs_cut(struct slabs *slabs, size_t size)
{
    pthread_mutex_lock(&slabs->lock);
    struct slab *slab = slabs->newest;
    if (slab == NULL || slab->used + size > SLAB_SIZE) {
        slab = memory_zeroed(sizeof(*slab));
        slab->start = pages_map_huge(SLAB_SIZE, slabs->node);
        if (slab->start == NULL)
            slab->start = map_transparent(slabs->node);
        slab->next = slabs->newest;
        slabs->newest = slab;
    }
    void *piece = slab->start + slab->used;
    slab->used += size;
    pthread_mutex_unlock(&slabs->lock);
    return piece;
}
