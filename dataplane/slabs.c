#include "dataplane/slabs.h"

#include "dataplane/memory.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <linux/mman.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20,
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

static uint8_t *map(size_t size, int flags)
{
    void *start =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

/* Where that is not allowed, a page lies near the thread that first touches it. */
static void prefer_node(uint8_t *start, int node)
{
    if (node < 0 || node >= LONG_BIT)
        return;
    unsigned long mask = 1UL << node;
    (void)syscall(SYS_mbind, start, (size_t)SLAB_SIZE, MPOL_PREFERRED, &mask, LONG_BIT + 1UL, 0);
}

/* Faulted in at once: a page that a control group denies would later be a SIGBUS. */
static uint8_t *map_reserved(int node)
{
    uint8_t *start = map(SLAB_SIZE, MAP_HUGETLB | MAP_HUGE_2MB);
    if (start == NULL)
        return NULL;
    prefer_node(start, node);
    if (madvise(start, SLAB_SIZE, MADV_POPULATE_WRITE) == 0)
        return start;
    munmap(start, SLAB_SIZE);
    return NULL;
}

static uint8_t *map_transparent(int node)
{
    uint8_t *wider = memory_checked(map(SLAB_SIZE + HUGE_PAGE, 0));
    size_t before = -(uintptr_t)wider % HUGE_PAGE;
    uint8_t *start = wider + before;
    if (before > 0)
        munmap(wider, before);
    munmap(start + SLAB_SIZE, HUGE_PAGE - before);
    prefer_node(start, node);
    (void)madvise(start, SLAB_SIZE, MADV_HUGEPAGE);
    return start;
}

void *slabs_cut(struct slabs *slabs, size_t size)
{
    pthread_mutex_lock(&slabs->lock);
    struct slab *slab = slabs->newest;
    if (slab == NULL || slab->used + size > SLAB_SIZE) {
        slab = memory_zeroed(sizeof(*slab));
        slab->start = map_reserved(slabs->node);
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
