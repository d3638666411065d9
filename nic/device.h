/*
 * A DPDK Ethernet device that carries datagrams, and what the cores that use it share. Each works
 * it through a station. Station i receives from the queues q for which q % stations is i, and sends
 * on queue i % queues.
 */
#pragma once

#include "nic/handover.h"
#include "nic/pool.h"

#include <pthread.h>

enum {
    DEVICE_QUEUES_MAX = 16,
    DEVICE_SEND_FRAMES = 2 * PORT_BURST_MAX,
    /* What a station can hold of a pool at once, as fetched frames and again as lent ones. */
    DEVICE_RECEIVE_FRAMES = PORT_BURST_MAX,
};

enum device_checksums {
    DEVICE_CHECKSUMS_NONE,
    DEVICE_CHECKSUMS_COMPUTED,
    DEVICE_CHECKSUMS_OFFLOADED,
};

struct rte_eth_conf;

struct device_config {
    const struct rte_eth_conf *settings; /* NULL for the defaults */
    const struct port *port;             /* of the first station; the others follow it */
    unsigned stations;
    unsigned queues;
    unsigned ring_size;      /* in frames */
    unsigned driver_buffers; /* those that the driver keeps posted on each queue */
    unsigned send_buffers;   /* those that may be on their way out, for each station */
    uint32_t scope;          /* for link-local senders */
    enum device_checksums checksums;
    size_t buffer_size; /* as in pool.h */
    bool promiscuous;   /* starting the device sets the interface's flag to this */
};

/* Starts zeroed. One thread opens and closes it, while no station is in use. */
struct device {
    char name[32];
    uint16_t id;
    bool hardware;
    unsigned stations, queues;
    uint16_t first_port; /* station 0's UDP port, in host order */
    enum device_checksums checksums;
    uint32_t scope;
    struct pool pools[DEVICE_QUEUES_MAX];
    pthread_mutex_t send_locks[DEVICE_QUEUES_MAX]; /* used if there are more stations than queues */
    struct handover handovers[PORT_GROUP_MAX];     /* used if there are several stations */
};

/* On failure of the calls that return a number, runtime_take_error has DPDK's reason. */
int device_create_virtual(struct device *device, const char *driver, const char *arguments);
/* Takes the NIC that DPDK found at its start. */
int device_find_hardware(struct device *device, const char *name);
/* Leaves it stopped. It may be repeated with other settings. -ENOMEM if there are no buffers. */
int device_configure(struct device *device, const struct device_config *config);
int device_start(struct device *device);
void device_stop(struct device *device);
/* Also takes a device that failed to open, or was never opened. */
void device_close(struct device *device);
bool device_link_is_up(const struct device *device);
/* Those that found no room in a receive queue. */
uint64_t device_missed_frames(const struct device *device);
