/* Anonymous memory, near the NUMA `node` unless that is -1. NULL if there is none. munmap() it. */
#pragma once

#include <stddef.h>

enum {
    HUGE_PAGE = 2 << 20
};

void *pages_map(size_t size, int node);
/* From the reserved huge pages. `size` is a multiple of HUGE_PAGE. */
void *pages_map_huge(size_t size, int node);
