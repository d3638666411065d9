/* Every pool is a stack, so the buffer used next is the one still in cache. */
#include "nic/pool.h"

#include "nic/pages.h"

#include <rte_config.h>

#include <assert.h>
#include <errno.h>
#include <rte_mbuf.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    HEADER_SIZE = RTE_CACHE_LINE_SIZE,
};

static_assert(POOL_BUFFER_OVERHEAD == HEADER_SIZE + sizeof(struct rte_mbuf) + RTE_PKTMBUF_HEADROOM,
              "DPDK lays its buffers out differently");

/* AF_XDP needs buffers at an even stride in one aligned region, which DPDK does not promise. */
static int create_mapped(struct pool *pool, const struct pool_config *config)
{
    size_t used = config->count * config->buffer_size;
    pool->size = roundup(used, HUGE_PAGE);
    pool->memory = pages_map_huge(pool->size, config->node) ?: pages_map(pool->size, config->node);
    if (!pool->memory)
        return -ENOMEM;
    pool->buffers =
        rte_mempool_create_empty(config->name, config->count, config->buffer_size - HEADER_SIZE, 0,
                                 sizeof(struct rte_pktmbuf_pool_private), SOCKET_ID_ANY,
                                 RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    if (!pool->buffers || rte_mempool_set_ops_byname(pool->buffers, "stack", NULL) < 0)
        return -ENOMEM;
    rte_pktmbuf_pool_init(pool->buffers, NULL);
    if (rte_mempool_populate_iova(pool->buffers, pool->memory, RTE_BAD_IOVA, used, NULL, NULL) !=
        (int)config->count)
        return -ENOMEM;
    rte_mempool_obj_iter(pool->buffers, rte_pktmbuf_init, NULL);
    return 0;
}

static struct rte_mempool *create_on_node(const struct pool_config *config, int node)
{
    size_t room = config->buffer_size - POOL_BUFFER_OVERHEAD + RTE_PKTMBUF_HEADROOM;
    return rte_pktmbuf_pool_create_by_ops(config->name, config->count, 0, 0, room, node, "stack");
}

int pool_create(struct pool *pool, const struct pool_config *config)
{
    if (!config->hardware)
        return create_mapped(pool, config);
    if (config->node >= 0)
        pool->buffers = create_on_node(config, config->node);
    if (!pool->buffers)
        pool->buffers = create_on_node(config, SOCKET_ID_ANY);
    return pool->buffers ? 0 : -ENOMEM;
}

void pool_free(struct pool *pool)
{
    rte_mempool_free(pool->buffers);
    if (pool->memory)
        munmap(pool->memory, pool->size);
}
