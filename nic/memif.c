/*
 * The shared-memory port: DPDK's memif driver between two daemons, which wake each other. Each core
 * has a device of its own, joined to the same core of the partner: a dead partner's rings can then
 * be unmapped without stopping other cores.
 */
#include "nic/memif_control.h"
#include "nic/memif_seat.h"
#include "nic/runtime.h"
#include "nic/station.h"
#include "nic/udp.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RING_ORDER = 8,
    RING_FRAMES = 1 << RING_ORDER,
    FRAME_SIZE = (FRAME_HEADERS_MAX + PORT_DATAGRAM_MAX + 63) / 64 * 64,
    /* The driver copies frames, which is cheap while they are in cache. */
    BURST = 16,
    REDIAL_MILLISECONDS = 50,
};

struct memif_port {
    struct port port;
    int placeholder; /* a UDP socket that keeps the address ours */
    struct memif_seat seat;
    struct memif_control control;
    struct device device;
    struct station station;
    bool connected;
    uint64_t served_at, dialled_at; /* in port_milliseconds */
};

static void serve_control(struct memif_port *memif)
{
    memif->served_at = port_milliseconds();
    memif_control_serve(&memif->control);
    if (!memif->seat.serves && !memif_control_has_partner(&memif->control) &&
        memif->served_at - memif->dialled_at >= REDIAL_MILLISECONDS) {
        memif->dialled_at = memif->served_at;
        device_stop(&memif->device);
        device_start(&memif->device);
    }
    memif->connected = device_link_is_up(&memif->device);
}

static int open_driver(struct memif_port *memif, const char *path)
{
    char arguments[256];
    snprintf(arguments, sizeof arguments, "role=%s,socket=%s,socket-abstract=no,bsize=%d,rsize=%d",
             memif->seat.serves ? "server" : "client", path, FRAME_SIZE, RING_ORDER);
    struct device_config config = {
        .port = &memif->port,
        .stations = 1,
        .queues = 1,
        .ring_size = RING_FRAMES,
        .send_buffers = DEVICE_SEND_FRAMES,
        .buffer_size = POOL_BUFFER_OVERHEAD + FRAME_SIZE,
    };
    memif_control_select(&memif->control);
    if (device_create_virtual(&memif->device, "net_memif", arguments) < 0 ||
        device_configure(&memif->device, &config) < 0)
        return -EIO;
    station_open(&memif->station, &memif->device, &memif->port);
    if (!memif->seat.serves)
        return 0;
    /* Another user who connects before this is turned away by memif_control. */
    return chmod(path, 0600) < 0 ? -errno : device_start(&memif->device);
}

static int memif_open(struct port *port, const char *argument, struct port_error error)
{
    struct memif_port *memif = (struct memif_port *)port;
    memif->placeholder = udp_bind(&port->address, error);
    if (memif->placeholder < 0)
        return memif->placeholder;
    size_t longest = sizeof(struct sockaddr_un) - offsetof(struct sockaddr_un, sun_path) - 1;
    if (port->group_size > 1)
        longest -= strlen(".15");
    if (strlen(argument) > longest || strpbrk(argument, ",=[]"))
        return port_fail(error, EINVAL,
                         "a memif path has at most %zu bytes, and none of , = [ ]: choose another",
                         longest);
    if (!runtime_is_running())
        return port_fail(error, ENODEV, "the memif port needs DPDK, which is not running");
    char path[sizeof(struct sockaddr_un)];
    snprintf(path, sizeof path, port->index ? "%s.%u" : "%s", argument, port->index);
    int result = memif_seat_take(&memif->seat, path, error);
    if (result < 0)
        return result;
    if (open_driver(memif, path) < 0)
        return port_fail(error, EIO, "cannot start memif at %s: %s", path, runtime_take_error());
    port->receive_capacity = (size_t)RING_FRAMES * PORT_DATAGRAM_MAX;
    serve_control(memif);
    return 0;
}

static void memif_close(struct port *port)
{
    struct memif_port *memif = (struct memif_port *)port;
    memif_control_select(&memif->control);
    device_close(&memif->device);
    memif_control_close(&memif->control);
    memif_seat_leave(&memif->seat);
    if (memif->placeholder >= 0)
        close(memif->placeholder);
}

static void grant(struct memif_port *memif, enum memif_wish wish)
{
    if (memif_seat_grant(&memif->seat, wish))
        memif_control_wake_partner(&memif->control);
}

static void memif_flush(struct port *port)
{
    struct memif_port *memif = (struct memif_port *)port;
    if (memif->station.unsent == 0)
        return;
    if (!memif->connected)
        station_drop_unsent(&memif->station, PORT_DROP_NO_ROUTE);
    else if (station_transmit(&memif->station) > 0)
        grant(memif, MEMIF_WISH_FRAMES);
}

static unsigned memif_reserve(struct port *port, const struct sockaddr_storage *destination,
                              size_t size, unsigned count, uint8_t **buffers)
{
    struct memif_port *memif = (struct memif_port *)port;
    struct frame_path path = {
        .source = address_host(&port->address),
        .destination = address_host(destination),
        .source_port = address_port(&port->address),
        .destination_port = address_port(destination),
    };
    /* The partner is on this machine, so its address is one that a wildcard listens on too. */
    if (host_is_wildcard(&path.source) || port->address.ss_family != destination->ss_family)
        path.source = path.destination;
    if (memif->station.unsent == DEVICE_SEND_FRAMES)
        memif_flush(port);
    return station_reserve(&memif->station, &path, size, count < BURST ? count : BURST, buffers);
}

static void memif_commit(struct port *port, unsigned count, size_t last_length)
{
    struct memif_port *memif = (struct memif_port *)port;
    station_commit(&memif->station, count, last_length);
    if (memif->station.unsent >= BURST)
        memif_flush(port);
}

static void fetch(struct memif_port *memif)
{
    if (!memif->connected)
        return;
    station_fetch(&memif->station, 0, BURST);
    /* Even with no frames: a client's first look at its ring is what gives the server room. */
    grant(memif, MEMIF_WISH_ROOM);
}

static unsigned memif_receive(struct port *port, struct port_datagram *datagrams, unsigned capacity)
{
    struct memif_port *memif = (struct memif_port *)port;
    if (port_milliseconds() != memif->served_at)
        serve_control(memif);
    station_begin_receiving(&memif->station, capacity);
    fetch(memif);
    return station_lend(&memif->station, datagrams, capacity);
}

static void memif_before_sleep(struct port *port, struct port_sleep *sleep)
{
    struct memif_port *memif = (struct memif_port *)port;
    struct station *station = &memif->station;
    memif_seat_wish(&memif->seat, MEMIF_WISH_FRAMES | (station->unsent ? MEMIF_WISH_ROOM : 0));
    memif_flush(port);
    fetch(memif);
    if (station->fetched_count > 0 || (port->blocked && station->unsent < DEVICE_SEND_FRAMES))
        port_sleep_at_most(sleep, 0);
    if (!memif->seat.serves && !memif_control_has_partner(&memif->control))
        port_sleep_at_most(sleep, REDIAL_MILLISECONDS * 1000);
    memif_control_watch(&memif->control, sleep);
}

static void memif_after_sleep(struct port *port, const struct port_sleep *sleep)
{
    struct memif_port *memif = (struct memif_port *)port;
    memif_seat_wish(&memif->seat, 0);
    bool signalled = false;
    for (unsigned i = 1; i < sleep->count; i++) /* the first is the caller's */
        signalled |= sleep->descriptors[i].revents != 0;
    if (signalled || !memif->connected)
        serve_control(memif);
}

static size_t memif_datagram_limit(struct port *port, const struct sockaddr_storage *destination)
{
    (void)port, (void)destination;
    return PORT_DATAGRAM_MAX;
}

const struct port_driver memif_driver = {
    .prefix = "memif:",
    .takes_argument = true,
    .size = sizeof(struct memif_port),
    .open = memif_open,
    .close = memif_close,
    .reserve = memif_reserve,
    .commit = memif_commit,
    .flush = memif_flush,
    .receive = memif_receive,
    .before_sleep = memif_before_sleep,
    .after_sleep = memif_after_sleep,
    .datagram_limit = memif_datagram_limit,
};
