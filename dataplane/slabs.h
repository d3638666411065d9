/* Memory that is cut from huge pages, and goes back only as a whole. Any thread. */
#pragma once

#include <stddef.h>

struct slabs;

/* Prefers the memory of the NUMA `node`, unless that is -1. */
struct slabs *slabs_new(int node);
/* Takes NULL. */
void slabs_free(struct slabs *slabs);

/* `size` is a few whole pages. It uses reserved huge pages, or else asks for transparent ones. */
void *slabs_cut(struct slabs *slabs, size_t size);
