/*
 * The AF_XDP port: a kernel socket port with a bypass beside it. The socket reserves the UDP port,
 * and carries whatever the bypass cannot, so every peer that the kernel can reach is reachable.
 */
#include "nic/filter.h"
#include "nic/route.h"
#include "nic/runtime.h"
#include "nic/station.h"
#include "nic/udp.h"
#include "nic/xdp_attach.h"

#include <errno.h>
#include <linux/if_xdp.h>
#include <string.h>

enum {
    /* A batch is worth one system call. */
    SEND_BATCH = 32,
    /* Nothing signals that sent buffers have come back. */
    BLOCKED_NAP_MICROSECONDS = 100,
};

struct xdp_port {
    struct udp_port udp;
    /* The first port of a group has these two for all. */
    struct xdp_attachment attachment;
    struct device device;
    struct station station;
    int sockets[DEVICE_QUEUES_MAX]; /* of the station's queues */
    unsigned queues;
    struct route_table routes;
    bool reserved_direct;
    bool device_blocked;
    unsigned turn; /* which source of datagrams is asked first */
};

static int xdp_open(struct port *port, const char *interface, struct port_error error)
{
    struct xdp_port *xdp = (struct xdp_port *)port;
    int result = udp_driver.open(port, "", error);
    if (result < 0)
        return result;
    if (!runtime_is_running())
        return port_fail(error, ENODEV, "the xdp port needs DPDK, which is not running");
    struct xdp_port *first = (struct xdp_port *)port->first;
    if (xdp == first)
        result = xdp_attach(&xdp->attachment, &xdp->device, port, interface, error);
    if (result < 0)
        return result;
    const struct xdp_attachment *attachment = &first->attachment;
    station_open(&xdp->station, &first->device, port);
    for (unsigned queue = port->index; queue < attachment->queues; queue += port->group_size)
        xdp->sockets[xdp->queues++] = attachment->sockets[queue].descriptor;
    result = route_table_open(&xdp->routes, attachment->interface, address_port(&port->address));
    if (result < 0)
        return port_fail(error, -result, "cannot read the kernel's routes: %s", strerror(-result));
    size_t frames = port->group_size > 1 ? HANDOVER_FRAMES : XDP_RING_FRAMES;
    port->receive_capacity = frames * (attachment->mtu - FRAME_HEADERS_MAX);
    return 0;
}

static void xdp_close(struct port *port)
{
    struct xdp_port *xdp = (struct xdp_port *)port;
    route_table_close(&xdp->routes);
    xdp_detach(&xdp->attachment, &xdp->device);
    udp_driver.close(port);
}

/* The path for datagrams of that size, or NULL if they must go through the kernel. */
static const struct frame_path *direct_path(struct xdp_port *xdp,
                                            const struct sockaddr_storage *destination, size_t size)
{
    const struct sockaddr_storage *listen = &xdp->udp.port.address;
    if (!address_serves(listen, destination->ss_family))
        return NULL;
    struct in6_addr bound = address_host(listen);
    const struct in6_addr *used = address_recall(&xdp->udp.locals, destination);
    const struct route *route = route_find(&xdp->routes, used ? used : &bound, destination);
    bool direct = route->direct && size <= route->datagram_limit &&
                  frame_headers_size(&route->path) + size <= FILTER_FRAME_MAX;
    return direct ? &route->path : NULL;
}

static unsigned xdp_reserve(struct port *port, const struct sockaddr_storage *destination,
                            size_t size, unsigned count, uint8_t **buffers)
{
    struct xdp_port *xdp = (struct xdp_port *)port;
    const struct frame_path *path = direct_path(xdp, destination, size);
    xdp->reserved_direct = path != NULL;
    if (!path)
        return udp_reserve(port, destination, size, count, buffers);

    /* What went to the kernel while the neighbour was unknown should not be overtaken. */
    udp_flush(port);
    unsigned given = station_reserve(&xdp->station, path, size, count, buffers);
    if (given == 0) {
        station_transmit(&xdp->station); /* which also collects the buffers that have been sent */
        given = station_reserve(&xdp->station, path, size, count, buffers);
    }
    xdp->device_blocked = given == 0;
    return given;
}

static void xdp_commit(struct port *port, unsigned count, size_t last_length)
{
    struct xdp_port *xdp = (struct xdp_port *)port;
    if (!xdp->reserved_direct) {
        udp_commit(port, count, last_length);
        return;
    }
    station_commit(&xdp->station, count, last_length);
    if (xdp->station.unsent >= SEND_BATCH)
        station_transmit(&xdp->station);
}

static void xdp_flush(struct port *port)
{
    struct xdp_port *xdp = (struct xdp_port *)port;
    if (xdp->station.unsent > 0)
        station_transmit(&xdp->station);
    udp_flush(port);
}

static void watch_queues(const struct xdp_port *xdp, struct port_sleep *sleep)
{
    for (unsigned queue = 0; queue < xdp->queues; queue++)
        port_sleep_watch(sleep, xdp->sockets[queue], POLLIN);
}

/*
 * One poll says which queues have frames. The driver must not be asked about the others: it may
 * block for a second on an empty one.
 */
static unsigned xdp_receive(struct port *port, struct port_datagram *datagrams, unsigned capacity)
{
    struct xdp_port *xdp = (struct xdp_port *)port;
    unsigned queues = xdp->queues;
    station_begin_receiving(&xdp->station, capacity);
    struct port_sleep ready = {0};
    watch_queues(xdp, &ready);
    port_sleep_watch(&ready, xdp->udp.socket, POLLIN);
    poll(ready.descriptors, ready.count, 0);

    bool kernel_ready = ready.descriptors[queues].revents || udp_has_unread(&xdp->udp);
    xdp->turn = xdp->turn < queues ? xdp->turn + 1 : 0;
    if (kernel_ready && xdp->turn == queues) {
        unsigned count = udp_receive(port, datagrams, capacity);
        if (count > 0)
            return count;
    }
    for (unsigned i = 0; i < queues; i++) {
        unsigned queue = (xdp->turn + i) % queues;
        if (ready.descriptors[queue].revents & POLLIN)
            station_fetch(&xdp->station, port->index + queue * port->group_size, capacity);
    }
    unsigned count = station_lend(&xdp->station, datagrams, capacity);
    return count == 0 && kernel_ready ? udp_receive(port, datagrams, capacity) : count;
}

static void xdp_before_sleep(struct port *port, struct port_sleep *sleep)
{
    struct xdp_port *xdp = (struct xdp_port *)port;
    watch_queues(xdp, sleep);
    if (xdp->device_blocked || xdp->station.unsent > 0) {
        port_sleep_at_most(sleep, BLOCKED_NAP_MICROSECONDS);
        port->blocked = xdp->device_blocked = false;
    }
    station_before_sleep(&xdp->station, sleep);
    udp_driver.before_sleep(port, sleep);
}

static void xdp_after_sleep(struct port *port, const struct port_sleep *sleep)
{
    station_after_sleep(&((struct xdp_port *)port)->station, sleep);
}

static uint64_t xdp_overflows(struct port *port)
{
    struct xdp_port *xdp = (struct xdp_port *)port;
    uint64_t total = udp_driver.overflows(port) + station_overflows(&xdp->station);
    for (unsigned queue = 0; queue < xdp->queues; queue++) {
        struct xdp_statistics statistics = {0};
        socklen_t size = sizeof statistics;
        getsockopt(xdp->sockets[queue], SOL_XDP, XDP_STATISTICS, &statistics, &size);
        total += statistics.rx_dropped + statistics.rx_ring_full;
    }
    return total;
}

const struct port_driver xdp_driver = {
    .prefix = "xdp:",
    .takes_argument = true,
    .size = sizeof(struct xdp_port),
    .open = xdp_open,
    .close = xdp_close,
    .reserve = xdp_reserve,
    .commit = xdp_commit,
    .flush = xdp_flush,
    .receive = xdp_receive,
    .vouch = udp_vouch,
    .before_sleep = xdp_before_sleep,
    .after_sleep = xdp_after_sleep,
    .datagram_limit = udp_datagram_limit,
    .overflows = xdp_overflows,
};
