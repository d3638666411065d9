/* The buffers of one queue of a device, near its core. Any thread may take and free them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    /* The pool's header, the mbuf and its headroom, in front of each frame. */
    POOL_BUFFER_OVERHEAD = 320
};

struct pool_config {
    const char *name;
    size_t buffer_size; /* with its overhead; a multiple of 64 */
    unsigned count;
    int node;      /* the NUMA node that is preferred, or -1 */
    bool hardware; /* a NIC reads and writes it, so it comes from DPDK's huge pages */
};

/* Starts zeroed. */
struct pool {
    struct rte_mempool *buffers;
    void *memory;
    size_t size;
};

/* pool_free follows even if it fails. */
int pool_create(struct pool *pool, const struct pool_config *config);
void pool_free(struct pool *pool);
