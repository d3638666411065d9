#include "nic/pages.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *map_near(size_t size, int node, int flags)
{
    void *start =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    /* Where that is not allowed, a page lies near the thread that first touches it. */
    if (node >= 0 && node < LONG_BIT) {
        unsigned long nodes = 1UL << node;
        (void)syscall(SYS_mbind, start, size, MPOL_PREFERRED, &nodes, LONG_BIT + 1UL, 0);
    }
    return start;
}

void *pages_map(size_t size, int node)
{
    return map_near(size, node, 0);
}

/* Faulted in at once: a page that a control group denies would later be a SIGBUS. */
void *pages_map_huge(size_t size, int node)
{
    void *start = map_near(size, node, MAP_HUGETLB | MAP_HUGE_2MB);
    if (start == NULL || madvise(start, size, MADV_POPULATE_WRITE) == 0)
        return start;
    munmap(start, size);
    return NULL;
}
