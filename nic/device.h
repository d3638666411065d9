/* A DPDK Ethernet device that carries datagrams: its buffer pools, and bursts of frames each way.
 */
#pragma once

#include "nic/driver.h"
#include "nic/frame.h"

enum {
    DEVICE_QUEUES_MAX = 16,
    DEVICE_SEND_FRAMES = 2 * PORT_BURST_MAX,
    /* What receiving can hold of a pool at once, beyond the driver's own share. */
    DEVICE_RECEIVE_FRAMES = PORT_BURST_MAX,
    /* The pool's header, the mbuf and its headroom, in front of each frame. */
    DEVICE_BUFFER_OVERHEAD = 320,
};

struct device_config {
    const char *driver;
    const char *arguments;
    unsigned queues;         /* all receive; the first also sends */
    unsigned ring_size;      /* in frames */
    unsigned driver_buffers; /* those that the driver keeps posted on each queue */
    unsigned send_buffers;   /* those that may be on their way out */
    size_t buffer_size;      /* with its overhead; a multiple of 64 */
    bool checksums;
    bool promiscuous; /* starting the device sets the interface's flag to this */
    uint32_t scope;   /* for link-local senders */
};

struct device_pool {
    struct rte_mempool *buffers;
    void *memory;
    size_t size;
};

/* Starts zeroed. It belongs to the port's thread. */
struct device {
    char name[32];
    uint16_t id;
    bool checksums;
    uint32_t scope;
    struct port_counters *counters;
    struct device_pool pools[DEVICE_QUEUES_MAX];

    /* `unsent` frames, then `reserved` ones of `reserved_size` bytes for `path`. */
    struct rte_mbuf *outgoing[DEVICE_SEND_FRAMES];
    unsigned unsent, reserved;
    size_t reserved_size;
    struct frame_path path;

    /* The frames that the caller of port_receive has. */
    struct rte_mbuf *lent[PORT_BURST_MAX];
    struct sockaddr_storage sources[PORT_BURST_MAX];
    struct in6_addr locals[PORT_BURST_MAX];
    unsigned lent_count;

    /* Frames taken from the driver and not yet lent. */
    struct rte_mbuf *fetched[PORT_BURST_MAX];
    unsigned fetched_count;
};

/* Creates the device, stopped. On failure runtime_take_error has DPDK's reason. */
int device_open(struct device *device, const struct device_config *config,
                struct port_counters *counters);
int device_start(struct device *device);
void device_stop(struct device *device);
/* Also takes a device that failed to open, or was never opened. */
void device_close(struct device *device);
bool device_link_is_up(const struct device *device);

/* As port_reserve and port_commit, but they never transmit. */
unsigned device_reserve(struct device *device, const struct frame_path *path, size_t size,
                        unsigned count, uint8_t **buffers);
void device_commit(struct device *device, unsigned count, size_t last_length);
/* Offers the unsent frames to the driver, and returns how many it took. */
unsigned device_transmit(struct device *device);
void device_drop_unsent(struct device *device, enum port_drop reason);

/* Takes back the frames that were lent. */
void device_release(struct device *device);
/* Takes frames from one of the driver's queues, until `wanted` are fetched. */
void device_fetch(struct device *device, unsigned queue, unsigned wanted);
/* Lends fetched frames as datagrams, once after each release. */
unsigned device_lend(struct device *device, struct port_datagram *datagrams, unsigned capacity);
