#include "nic/device.h"

#include "nic/address.h"
#include "nic/runtime.h"

#include <rte_config.h>

#include <assert.h>
#include <errno.h>
#include <rte_bus_vdev.h>
#include <rte_ethdev.h>
#include <sys/param.h>

int device_create_virtual(struct device *device, const char *driver, const char *arguments)
{
    static atomic_uint serial;
    runtime_take_error();
    snprintf(device->name, sizeof device->name, "%s%u", driver, serial++);
    if (rte_vdev_init(device->name, arguments) == 0 &&
        rte_eth_dev_get_port_by_name(device->name, &device->id) == 0)
        return 0;
    device->name[0] = '\0';
    return -EIO;
}

int device_find_hardware(struct device *device, const char *name)
{
    if (rte_eth_dev_get_port_by_name(name, &device->id) != 0)
        return -ENODEV;
    snprintf(device->name, sizeof device->name, "%s", name);
    device->hardware = true;
    return 0;
}

static int create_pool(struct device *device, const struct device_config *config, unsigned queue)
{
    assert(config->stations > 0);
    char name[RTE_MEMPOOL_NAMESIZE];
    snprintf(name, sizeof name, "port%u_%u", device->id, (uint8_t)queue);
    unsigned senders =
        queue < config->stations ? howmany(config->stations - queue, config->queues) : 0;
    int node = runtime_node(config->port->index + queue % config->stations);
    struct pool_config pool = {
        .name = name,
        .buffer_size = config->buffer_size,
        .count = config->driver_buffers + config->stations * 2 * DEVICE_RECEIVE_FRAMES +
                 senders * config->send_buffers + (config->stations > 1 ? HANDOVER_FRAMES : 0),
        .node = node < 0 && device->hardware ? rte_eth_dev_socket_id(device->id) : node,
        .hardware = device->hardware,
    };
    return pool_create(&device->pools[queue], &pool);
}

static int share_out(struct device *device, const struct device_config *config)
{
    device->stations = config->stations;
    device->queues = config->queues;
    device->first_port = ntohs(address_port(&config->port->address));
    device->scope = config->scope;
    int result = 0;
    for (unsigned queue = 0; result == 0 && queue < config->queues; queue++) {
        pthread_mutex_init(&device->send_locks[queue], NULL);
        result = create_pool(device, config, queue);
    }
    for (unsigned i = 0; result == 0 && config->stations > 1 && i < config->stations; i++)
        result = handover_open(&device->handovers[i]);
    return result;
}

static int set_up_queue(struct device *device, unsigned queue, uint16_t ring_size)
{
    uint16_t receive_size = ring_size, send_size = ring_size;
    if (device->hardware)
        rte_eth_dev_adjust_nb_rx_tx_desc(device->id, &receive_size, &send_size);
    struct rte_mempool *pool = device->pools[queue].buffers;
    int result =
        rte_eth_rx_queue_setup(device->id, queue, receive_size, pool->socket_id, NULL, pool);
    return result < 0 ? result
                      : rte_eth_tx_queue_setup(device->id, queue, send_size, pool->socket_id, NULL);
}

int device_configure(struct device *device, const struct device_config *config)
{
    static const struct rte_eth_conf defaults;
    device->checksums = config->checksums;
    int result = device->stations ? 0 : share_out(device, config);
    if (result < 0)
        return result;
    result = rte_eth_dev_configure(device->id, config->queues, config->queues,
                                   config->settings ? config->settings : &defaults);
    for (unsigned queue = 0; result == 0 && queue < config->queues; queue++)
        result = set_up_queue(device, queue, config->ring_size);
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
    if (device->hardware)
        rte_eth_dev_close(device->id);
    else
        rte_vdev_uninit(device->name);
    for (unsigned i = 0; i < device->stations; i++)
        handover_close(&device->handovers[i]);
    for (unsigned queue = 0; queue < device->queues; queue++)
        pool_free(&device->pools[queue]);
}

bool device_link_is_up(const struct device *device)
{
    struct rte_eth_link link;
    return rte_eth_link_get_nowait(device->id, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

uint64_t device_missed_frames(const struct device *device)
{
    struct rte_eth_stats statistics;
    return rte_eth_stats_get(device->id, &statistics) == 0 ? statistics.imissed : 0;
}
