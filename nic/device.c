#include "nic/device.h"

#include "nic/runtime.h"

#include <rte_config.h>

#include <errno.h>
#include <rte_bus_vdev.h>
#include <rte_ethdev.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    POOL_HEADER_SIZE = RTE_CACHE_LINE_SIZE
};

static_assert(DEVICE_BUFFER_OVERHEAD ==
                  POOL_HEADER_SIZE + sizeof(struct rte_mbuf) + RTE_PKTMBUF_HEADROOM,
              "DPDK lays its buffers out differently");

/*
 * AF_XDP needs buffers at an even stride in one page-aligned region, which DPDK's own allocator
 * gives only on huge pages. The pool is a stack, so the buffer used next is the one still in cache.
 */
static int create_pool(struct device_pool *pool, const char *name, unsigned count, size_t stride)
{
    void *memory =
        mmap(NULL, count * stride, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return -ENOMEM;
    pool->memory = memory;
    pool->size = count * stride;
    pool->buffers = rte_mempool_create_empty(
        name, count, stride - POOL_HEADER_SIZE, 0, sizeof(struct rte_pktmbuf_pool_private),
        SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    if (!pool->buffers || rte_mempool_set_ops_byname(pool->buffers, "stack", NULL) < 0)
        return -ENOMEM;
    rte_pktmbuf_pool_init(pool->buffers, NULL);
    if (rte_mempool_populate_iova(pool->buffers, memory, RTE_BAD_IOVA, pool->size, NULL, NULL) !=
        (int)count)
        return -ENOMEM;
    rte_mempool_obj_iter(pool->buffers, rte_pktmbuf_init, NULL);
    return 0;
}

static int open_queue(struct device *device, const struct device_config *config, unsigned queue)
{
    char name[RTE_MEMPOOL_NAMESIZE];
    snprintf(name, sizeof name, "port%u_%u", device->id, (uint8_t)queue);
    unsigned count = config->driver_buffers + 2 * DEVICE_RECEIVE_FRAMES +
                     (queue == 0 ? config->send_buffers : 0);
    struct device_pool *pool = &device->pools[queue];
    int result = create_pool(pool, name, count, config->buffer_size);
    if (result == 0)
        result = rte_eth_rx_queue_setup(device->id, queue, config->ring_size, SOCKET_ID_ANY, NULL,
                                        pool->buffers);
    if (result == 0)
        result = rte_eth_tx_queue_setup(device->id, queue, config->ring_size, SOCKET_ID_ANY, NULL);
    return result;
}

int device_open(struct device *device, const struct device_config *config,
                struct port_counters *counters)
{
    static atomic_uint serial;
    device->counters = counters;
    device->checksums = config->checksums;
    device->scope = config->scope;

    runtime_take_error();
    snprintf(device->name, sizeof device->name, "%s%u", config->driver, serial++);
    if (rte_vdev_init(device->name, config->arguments) != 0 ||
        rte_eth_dev_get_port_by_name(device->name, &device->id) != 0) {
        device->name[0] = '\0';
        return -EIO;
    }
    struct rte_eth_conf defaults = {0};
    int result = rte_eth_dev_configure(device->id, config->queues, config->queues, &defaults);
    for (unsigned queue = 0; result == 0 && queue < config->queues; queue++)
        result = open_queue(device, config, queue);
    if (result == 0 && config->promiscuous)
        result = rte_eth_promiscuous_enable(device->id);
    return result < 0 ? -EIO : 0;
}

int device_start(struct device *device)
{
    return rte_eth_dev_start(device->id) == 0 ? 0 : -EIO;
}

void device_stop(struct device *device)
{
    rte_eth_dev_stop(device->id);
}

void device_close(struct device *device)
{
    if (device->name[0] == '\0')
        return;
    device_stop(device);
    rte_vdev_uninit(device->name);
    for (unsigned queue = 0; queue < DEVICE_QUEUES_MAX; queue++) {
        struct device_pool *pool = &device->pools[queue];
        rte_mempool_free(pool->buffers);
        if (pool->memory)
            munmap(pool->memory, pool->size);
    }
}

bool device_link_is_up(const struct device *device)
{
    struct rte_eth_link link;
    return rte_eth_link_get_nowait(device->id, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

unsigned device_reserve(struct device *device, const struct frame_path *path, size_t size,
                        unsigned count, uint8_t **buffers)
{
    /* Sending leaves receiving its share, or a stalled link would go deaf as well. */
    struct rte_mempool *pool = device->pools[0].buffers;
    unsigned available = rte_mempool_avail_count(pool);
    unsigned spare = available > DEVICE_RECEIVE_FRAMES ? available - DEVICE_RECEIVE_FRAMES : 0;
    count = MIN(count, MIN(spare, DEVICE_SEND_FRAMES - device->unsent));
    struct rte_mbuf **frames = device->outgoing + device->unsent;
    if (count == 0 || rte_pktmbuf_alloc_bulk(pool, frames, count) < 0)
        return 0;

    device->path = *path;
    device->reserved = count;
    device->reserved_size = size;
    size_t headers = frame_headers_size(path);
    for (unsigned i = 0; i < count; i++)
        buffers[i] = rte_pktmbuf_mtod_offset(frames[i], uint8_t *, headers);
    return count;
}

void device_commit(struct device *device, unsigned count, size_t last_length)
{
    assert(count <= device->reserved);
    struct rte_mbuf **frames = device->outgoing + device->unsent;
    size_t headers = frame_headers_size(&device->path);
    for (unsigned i = 0; i < count; i++) {
        size_t length = i + 1 < count ? device->reserved_size : last_length;
        frames[i]->pkt_len = frames[i]->data_len = headers + length;
        frame_write_headers(rte_pktmbuf_mtod(frames[i], uint8_t *), &device->path, length,
                            device->checksums);
    }
    rte_pktmbuf_free_bulk(frames + count, device->reserved - count);
    device->reserved = 0;
    device->unsent += count;
}

static void remove_first(struct rte_mbuf **frames, unsigned *count, unsigned removed)
{
    *count -= removed;
    memmove(frames, frames + removed, *count * sizeof(struct rte_mbuf *));
}

unsigned device_transmit(struct device *device)
{
    unsigned sent = rte_eth_tx_burst(device->id, 0, device->outgoing, device->unsent);
    remove_first(device->outgoing, &device->unsent, sent);
    device->counters->bypass_sent += sent;
    return sent;
}

void device_drop_unsent(struct device *device, enum port_drop reason)
{
    rte_pktmbuf_free_bulk(device->outgoing, device->unsent);
    device->counters->drops[reason] += device->unsent;
    device->unsent = 0;
}

void device_release(struct device *device)
{
    rte_pktmbuf_free_bulk(device->lent, device->lent_count);
    device->lent_count = 0;
}

void device_fetch(struct device *device, unsigned queue, unsigned wanted)
{
    wanted = MIN(wanted, PORT_BURST_MAX);
    if (device->fetched_count < wanted)
        device->fetched_count +=
            rte_eth_rx_burst(device->id, queue, device->fetched + device->fetched_count,
                             wanted - device->fetched_count);
}

unsigned device_lend(struct device *device, struct port_datagram *datagrams, unsigned capacity)
{
    device->lent_count = MIN(capacity, device->fetched_count);
    memcpy(device->lent, device->fetched, device->lent_count * sizeof(struct rte_mbuf *));
    remove_first(device->fetched, &device->fetched_count, device->lent_count);

    struct frame_path last = {0};
    unsigned run = 0; /* the first of the datagrams in a row that came by `last` */
    unsigned count = 0;
    for (unsigned i = 0; i < device->lent_count; i++) {
        uint8_t *frame = rte_pktmbuf_mtod(device->lent[i], uint8_t *);
        struct frame_path path = {0};
        size_t length = frame_parse(frame, device->lent[i]->data_len, &path);
        if (length == 0 || length > PORT_DATAGRAM_MAX) {
            device->counters->drops[PORT_DROP_MALFORMED]++;
            continue;
        }
        if (count == 0 || memcmp(&path, &last, sizeof path) != 0) {
            last = path;
            run = count;
            address_make(&device->sources[run], &path.source, path.source_port, device->scope);
            device->locals[run] = path.destination;
        }
        datagrams[count++] = (struct port_datagram){frame + frame_headers_size(&path), length,
                                                    &device->sources[run], &device->locals[run]};
    }
    device->counters->bypass_received += count;
    return count;
}
