/* The dedicated NIC port. The kernel has no part in it, so it finds and answers its neighbours. */
#include "nic/neighbours.h"
#include "nic/pci_check.h"
#include "nic/pci_nic.h"
#include "nic/pci_spec.h"
#include "nic/responder.h"
#include "nic/runtime.h"
#include "nic/station.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    SEND_BATCH = 32,
    FIRST_DYNAMIC_PORT = 49152,
    /* How long a core goes by what it has looked up, without taking the lock. */
    HOP_MILLISECONDS = 100,
    LINK_CHECK_MILLISECONDS = 250,
    /* Sleeps double from the shortest while nothing moves. */
    SHORTEST_NAP_MICROSECONDS = 50,
    LONGEST_NAP_MICROSECONDS = 1000,
    LONGEST_SLEEP_MICROSECONDS = LINK_CHECK_MILLISECONDS * 1000,
};

/* The first port of a group owns it. */
struct pci_shared {
    struct pci_spec spec;
    struct pci_nic nic;
    struct identity self;
    atomic_bool link_is_up;
    pthread_mutex_t lock; /* for the neighbours */
    struct neighbours neighbours;
};

struct hop {
    struct frame_path path;
    uint64_t expiry;
};

struct pci_port {
    struct port port;
    struct pci_shared *shared;
    struct station station;
    struct hop hops[ADDRESS_SETS];
    enum port_drop fate;   /* of the reserved datagrams; PORT_DROP_REASONS if they are to be sent */
    unsigned interrupt_at; /* its place in the sleep, or 0 */
    int64_t nap;
    uint64_t next_link_check;
    uint8_t frame[RESPONDER_FRAME_MAX]; /* for the responder to write */
};

static int pci_prepare(const char *argument, unsigned cores, char device[PORT_DEVICE_NAME_MAX],
                       struct port_error error)
{
    struct pci_spec spec;
    int result = pci_spec_parse(argument, &spec, error);
    if (result < 0)
        return result;
    memcpy(device, spec.device, sizeof spec.device);
    return pci_check(device, cores, error);
}

static void send_written(struct pci_port *pci, size_t length)
{
    if (length > 0)
        station_send_frame(&pci->station, pci->frame, length);
}

static void answer(struct port *port, const uint8_t *frame, size_t length)
{
    struct pci_port *pci = (struct pci_port *)port;
    struct pci_shared *shared = pci->shared;
    struct identity neighbour;
    send_written(pci, responder_answer(&shared->self, frame, length, pci->frame, &neighbour));
    if (host_is_wildcard(&neighbour.host))
        return;
    pthread_mutex_lock(&shared->lock);
    neighbours_learn(&shared->neighbours, &neighbour.host, &neighbour.hardware,
                     port_milliseconds());
    pthread_mutex_unlock(&shared->lock);
}

static int open_shared(struct pci_port *pci, const char *argument, struct port_error error)
{
    struct pci_shared *shared = pci->shared = calloc(1, sizeof *shared);
    if (!shared)
        return port_fail(error, ENOMEM, "no memory for the port");
    pthread_mutex_init(&shared->lock, NULL);
    int result = pci_spec_parse(argument, &shared->spec, error);
    if (result < 0)
        return result;
    if (!runtime_is_running())
        return port_fail(error, ENODEV, "the pci port needs DPDK, which is not running");

    in_port_t number = address_port(&pci->port.address);
    if (number == 0)
        number = htons(FIRST_DYNAMIC_PORT +
                       arc4random_uniform(UINT16_MAX - PORT_GROUP_MAX - FIRST_DYNAMIC_PORT));
    address_make(&pci->port.address, &shared->spec.host, number, 0);
    result = pci_nic_start(&shared->nic, shared->spec.device, &pci->port, error);
    shared->self = (struct identity){shared->spec.host, shared->nic.hardware};
    return result;
}

static int pci_open(struct port *port, const char *argument, struct port_error error)
{
    struct pci_port *pci = (struct pci_port *)port;
    pci->shared = ((struct pci_port *)port->first)->shared;
    int result = port->index == 0 ? open_shared(pci, argument, error) : 0;
    if (result < 0)
        return result;
    station_open(&pci->station, &pci->shared->nic.device, port);
    pci->station.on_other_frame = answer;
    port->receive_capacity = (size_t)PCI_RING_FRAMES * (ETHERMTU - FRAME_HEADERS_MAX);
    return 0;
}

static void pci_close(struct port *port)
{
    struct pci_port *pci = (struct pci_port *)port;
    if (port->index > 0 || !pci->shared)
        return;
    device_close(&pci->shared->nic.device);
    free(pci->shared);
}

/* While the link was down, another NIC may have had the address, or the cable may have moved. */
static void check_link(struct pci_port *pci)
{
    uint64_t now = port_milliseconds();
    if (now < pci->next_link_check)
        return;
    pci->next_link_check = now + LINK_CHECK_MILLISECONDS;
    bool up = device_link_is_up(&pci->shared->nic.device);
    if (atomic_exchange(&pci->shared->link_is_up, up) != up && up)
        send_written(pci, responder_announce(&pci->shared->self, pci->frame));
}

/* Fills the path, but for the hardware address of a neighbour that is not known. */
static enum neighbour_state find_hop(struct pci_port *pci,
                                     const struct sockaddr_storage *destination, struct hop *hop)
{
    struct pci_shared *shared = pci->shared;
    struct in6_addr host = address_host(destination);
    uint64_t now = port_milliseconds();
    hop->path.destination_port = address_port(destination);
    if (now < hop->expiry && host_equal(&hop->path.destination, &host))
        return NEIGHBOUR_KNOWN;

    hop->expiry = 0;
    hop->path.source_hardware = shared->self.hardware;
    hop->path.source = shared->self.host;
    hop->path.source_port = address_port(&pci->port.address);
    hop->path.destination = host;
    const struct in6_addr *next = pci_spec_next_hop(&shared->spec, &host);
    if (!next || !shared->link_is_up)
        return NEIGHBOUR_ABSENT;
    pthread_mutex_lock(&shared->lock);
    struct neighbour_verdict verdict = neighbours_find(&shared->neighbours, next, now);
    pthread_mutex_unlock(&shared->lock);
    if (verdict.ask)
        send_written(pci, responder_ask(&shared->self, next, pci->frame));
    hop->path.destination_hardware = verdict.hardware;
    if (verdict.state == NEIGHBOUR_KNOWN)
        hop->expiry = now + HOP_MILLISECONDS;
    return verdict.state;
}

static void pci_flush(struct port *port)
{
    struct pci_port *pci = (struct pci_port *)port;
    if (pci->station.unsent == 0)
        return;
    if (!pci->shared->link_is_up)
        station_drop_unsent(&pci->station, PORT_DROP_NO_ROUTE);
    else if (station_transmit(&pci->station) > 0)
        pci->nap = 0;
}

static unsigned pci_reserve(struct port *port, const struct sockaddr_storage *destination,
                            size_t size, unsigned count, uint8_t **buffers)
{
    struct pci_port *pci = (struct pci_port *)port;
    struct hop *hop = &pci->hops[address_set(destination)];
    enum neighbour_state state = find_hop(pci, destination, hop);
    if (state == NEIGHBOUR_AWAITED)
        return 0;
    bool fits = address_overhead(destination) + size <= pci->shared->nic.mtu;
    pci->fate = state == NEIGHBOUR_ABSENT ? PORT_DROP_NO_ROUTE
                : fits                    ? PORT_DROP_REASONS
                                          : PORT_DROP_TOO_LONG;
    if (pci->station.unsent == DEVICE_SEND_FRAMES)
        pci_flush(port);
    return station_reserve(&pci->station, &hop->path, size, count, buffers);
}

static void pci_commit(struct port *port, unsigned count, size_t last_length)
{
    struct pci_port *pci = (struct pci_port *)port;
    if (pci->fate != PORT_DROP_REASONS) {
        port->counters.drops[pci->fate] += count;
        count = 0;
    }
    station_commit(&pci->station, count, last_length);
    if (pci->station.unsent >= SEND_BATCH)
        pci_flush(port);
}

/* There are no more queues than stations, so a station has at most one. */
static bool has_queue(const struct pci_port *pci)
{
    return pci->port.index < pci->shared->nic.device.queues;
}

/* Always for a whole burst: vector drivers give nothing when asked for a few frames. */
static bool fetch(struct pci_port *pci)
{
    return has_queue(pci) && station_fetch(&pci->station, pci->port.index, PORT_BURST_MAX) > 0;
}

static unsigned pci_receive(struct port *port, struct port_datagram *datagrams, unsigned capacity)
{
    struct pci_port *pci = (struct pci_port *)port;
    if (port->index == 0)
        check_link(pci);
    station_begin_receiving(&pci->station, capacity);
    if (fetch(pci))
        pci->nap = 0;
    return station_lend(&pci->station, datagrams, capacity);
}

/* Nothing signals room for sending, or a neighbour's answer on another core's queue. */
static void pci_before_sleep(struct port *port, struct port_sleep *sleep)
{
    struct pci_port *pci = (struct pci_port *)port;
    struct pci_nic *nic = &pci->shared->nic;
    bool interrupts = has_queue(pci) && nic->interrupts[port->index] >= 0;
    bool polls = port->blocked || pci->station.unsent > 0 || (has_queue(pci) && !interrupts);
    pci->nap = MIN(MAX(2 * pci->nap, SHORTEST_NAP_MICROSECONDS),
                   polls ? LONGEST_NAP_MICROSECONDS : LONGEST_SLEEP_MICROSECONDS);
    port_sleep_at_most(sleep, pci->nap);
    if (interrupts) {
        pci_nic_interrupt(nic, port->index, true);
        pci->interrupt_at = sleep->count;
        port_sleep_watch(sleep, nic->interrupts[port->index], POLLIN);
    }
    if (fetch(pci)) { /* what came before the interrupt was on */
        pci->nap = 0;
        port_sleep_at_most(sleep, 0);
    }
    station_before_sleep(&pci->station, sleep);
}

static void pci_after_sleep(struct port *port, const struct port_sleep *sleep)
{
    struct pci_port *pci = (struct pci_port *)port;
    station_after_sleep(&pci->station, sleep);
    if (pci->interrupt_at == 0)
        return;
    pci_nic_interrupt(&pci->shared->nic, port->index, false);
    const struct pollfd *interrupt = &sleep->descriptors[pci->interrupt_at];
    uint64_t signals;
    if (interrupt->revents)
        eventfd_read(interrupt->fd, &signals);
}

static size_t pci_datagram_limit(struct port *port, const struct sockaddr_storage *destination)
{
    const struct pci_shared *shared = ((struct pci_port *)port)->shared;
    struct in6_addr host = address_host(destination);
    return pci_spec_next_hop(&shared->spec, &host) ? shared->nic.mtu - address_overhead(destination)
                                                   : 0;
}

/* A NIC counts what it missed for all queues together, so the first port reports it. */
static uint64_t pci_overflows(struct port *port)
{
    struct pci_port *pci = (struct pci_port *)port;
    return station_overflows(&pci->station) +
           (port->index == 0 ? device_missed_frames(&pci->shared->nic.device) : 0);
}

const struct port_driver pci_driver = {
    .prefix = "pci:",
    .takes_argument = true,
    .has_own_host = true,
    .size = sizeof(struct pci_port),
    .prepare = pci_prepare,
    .open = pci_open,
    .close = pci_close,
    .reserve = pci_reserve,
    .commit = pci_commit,
    .flush = pci_flush,
    .receive = pci_receive,
    .before_sleep = pci_before_sleep,
    .after_sleep = pci_after_sleep,
    .datagram_limit = pci_datagram_limit,
    .overflows = pci_overflows,
};
