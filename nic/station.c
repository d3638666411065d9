#include "nic/station.h"

#include <rte_config.h>

#include <rte_ethdev.h>
#include <sys/param.h>

enum {
    NO_STATION = PORT_GROUP_MAX
};

void station_open(struct station *station, struct device *device, struct port *port)
{
    station->device = device;
    station->port = port;
    station->index = port->index % device->stations;
}

static unsigned send_queue(const struct station *station)
{
    return station->index % station->device->queues;
}

static struct rte_mempool *send_pool(const struct station *station)
{
    return station->device->pools[send_queue(station)].buffers;
}

/* NULL for a station that is alone. */
static struct handover *own_handover(const struct station *station)
{
    return station->device->stations > 1 ? &station->device->handovers[station->index] : NULL;
}

unsigned station_reserve(struct station *station, const struct frame_path *path, size_t size,
                         unsigned count, uint8_t **buffers)
{
    /* Sending leaves receiving its share, or a stalled link would go deaf as well. */
    struct rte_mempool *pool = send_pool(station);
    unsigned available = rte_mempool_avail_count(pool);
    unsigned spare = available > DEVICE_RECEIVE_FRAMES ? available - DEVICE_RECEIVE_FRAMES : 0;
    count = MIN(count, MIN(spare, DEVICE_SEND_FRAMES - station->unsent));
    struct rte_mbuf **frames = station->outgoing + station->unsent;
    if (count == 0 || rte_pktmbuf_alloc_bulk(pool, frames, count) < 0)
        return 0;

    station->path = *path;
    station->reserved = count;
    station->reserved_size = size;
    size_t headers = frame_headers_size(path);
    for (unsigned i = 0; i < count; i++)
        buffers[i] = rte_pktmbuf_mtod_offset(frames[i], uint8_t *, headers);
    return count;
}

/* The driver's preparation puts into the checksum field what its NIC wants to start from. */
static void offload_checksums(const struct station *station, struct rte_mbuf **frames,
                              unsigned count)
{
    bool ipv4 = host_family(&station->path.destination) == AF_INET;
    for (unsigned i = 0; i < count; i++) {
        frames[i]->ol_flags =
            RTE_MBUF_F_TX_UDP_CKSUM | (ipv4 ? RTE_MBUF_F_TX_IPV4 : RTE_MBUF_F_TX_IPV6);
        frames[i]->l2_len = ETH_HLEN;
        frames[i]->l3_len = frame_packet_offset(&station->path) - ETH_HLEN;
        frames[i]->l4_len = sizeof(struct rte_udp_hdr);
    }
    unsigned prepared = rte_eth_tx_prepare(station->device->id, send_queue(station), frames, count);
    for (unsigned i = prepared; i < count; i++) {
        frames[i]->ol_flags = 0;
        frame_write_headers(rte_pktmbuf_mtod(frames[i], uint8_t *), &station->path,
                            frames[i]->data_len - frame_headers_size(&station->path), true);
    }
}

void station_commit(struct station *station, unsigned count, size_t last_length)
{
    assert(count <= station->reserved);
    struct rte_mbuf **frames = station->outgoing + station->unsent;
    size_t headers = frame_headers_size(&station->path);
    for (unsigned i = 0; i < count; i++) {
        size_t length = i + 1 < count ? station->reserved_size : last_length;
        frames[i]->pkt_len = frames[i]->data_len = headers + length;
        frame_write_headers(rte_pktmbuf_mtod(frames[i], uint8_t *), &station->path, length,
                            station->device->checksums == DEVICE_CHECKSUMS_COMPUTED);
    }
    if (station->device->checksums == DEVICE_CHECKSUMS_OFFLOADED)
        offload_checksums(station, frames, count);
    rte_pktmbuf_free_bulk(frames + count, station->reserved - count);
    station->reserved = 0;
    station->unsent += count;
}

static void remove_first(struct rte_mbuf **frames, unsigned *count, unsigned removed)
{
    *count -= removed;
    memmove(frames, frames + removed, *count * sizeof(struct rte_mbuf *));
}

static unsigned send_burst(const struct station *station, struct rte_mbuf **frames, unsigned count)
{
    struct device *device = station->device;
    unsigned queue = send_queue(station);
    bool shared = queue + device->queues < device->stations;
    if (shared)
        pthread_mutex_lock(&device->send_locks[queue]);
    unsigned sent = rte_eth_tx_burst(device->id, queue, frames, count);
    if (shared)
        pthread_mutex_unlock(&device->send_locks[queue]);
    return sent;
}

unsigned station_transmit(struct station *station)
{
    unsigned sent = send_burst(station, station->outgoing, station->unsent);
    remove_first(station->outgoing, &station->unsent, sent);
    station->port->counters.bypass_sent += sent;
    return sent;
}

void station_drop_unsent(struct station *station, enum port_drop reason)
{
    rte_pktmbuf_free_bulk(station->outgoing, station->unsent);
    station->port->counters.drops[reason] += station->unsent;
    station->unsent = 0;
}

void station_send_frame(struct station *station, const uint8_t *frame, size_t length)
{
    struct rte_mbuf *copy = rte_pktmbuf_alloc(send_pool(station));
    char *place = copy ? rte_pktmbuf_append(copy, length) : NULL;
    if (place)
        memcpy(place, frame, length);
    if (!place || send_burst(station, &copy, 1) == 0)
        rte_pktmbuf_free(copy);
}

void station_begin_receiving(struct station *station, unsigned wanted)
{
    rte_pktmbuf_free_bulk(station->lent, station->lent_count);
    station->lent_count = 0;
    /* The other half is for the queues, where other stations' frames may be waiting. */
    unsigned half = howmany(MIN(wanted, PORT_BURST_MAX), 2);
    struct handover *handover = own_handover(station);
    if (handover && station->fetched_count < half)
        station->fetched_count += handover_take(handover, station->fetched + station->fetched_count,
                                                half - station->fetched_count);
}

static unsigned station_for(const struct station *station, const struct rte_mbuf *frame)
{
    struct frame_path path;
    if (frame_parse(rte_pktmbuf_mtod(frame, uint8_t *), frame->data_len, &path) == 0)
        return NO_STATION;
    if (station->on_other_frame) {
        struct in6_addr own = address_host(&station->port->address);
        if (!host_equal(&path.destination, &own))
            return NO_STATION;
    }
    unsigned index = (unsigned)ntohs(path.destination_port) - station->device->first_port;
    return index < station->device->stations ? index : NO_STATION;
}

static void turn_away(struct station *station, struct rte_mbuf *frame)
{
    if (station->on_other_frame)
        station->on_other_frame(station->port, rte_pktmbuf_mtod(frame, uint8_t *), frame->data_len);
    else
        station->port->counters.drops[PORT_DROP_MALFORMED]++;
    rte_pktmbuf_free(frame);
}

/* Moves this station's frames to the front, and returns how many. The rest are gone. */
static unsigned sort(struct station *station, struct rte_mbuf **frames, unsigned count)
{
    struct rte_mbuf *others[PORT_GROUP_MAX][PORT_BURST_MAX];
    unsigned counts[PORT_GROUP_MAX] = {0};
    unsigned kept = 0;
    for (unsigned i = 0; i < count; i++) {
        unsigned index = station_for(station, frames[i]);
        if (index == station->index)
            frames[kept++] = frames[i];
        else if (index == NO_STATION)
            turn_away(station, frames[i]);
        else
            others[index][counts[index]++] = frames[i];
    }
    for (unsigned index = 0; kept < count && index < station->device->stations; index++)
        if (counts[index] > 0)
            handover_give(&station->device->handovers[index], others[index], counts[index]);
    return kept;
}

unsigned station_fetch(struct station *station, unsigned queue, unsigned wanted)
{
    wanted = MIN(wanted, PORT_BURST_MAX);
    if (station->fetched_count >= wanted)
        return 0;
    struct rte_mbuf **frames = station->fetched + station->fetched_count;
    unsigned count =
        rte_eth_rx_burst(station->device->id, queue, frames, wanted - station->fetched_count);
    bool mixed = count > 0 && (own_handover(station) || station->on_other_frame);
    station->fetched_count += mixed ? sort(station, frames, count) : count;
    return count;
}

unsigned station_lend(struct station *station, struct port_datagram *datagrams, unsigned capacity)
{
    station->lent_count = MIN(capacity, station->fetched_count);
    memcpy(station->lent, station->fetched, station->lent_count * sizeof(struct rte_mbuf *));
    remove_first(station->fetched, &station->fetched_count, station->lent_count);

    struct frame_path last = {0};
    unsigned run = 0; /* the first of the datagrams in a row that came by `last` */
    unsigned count = 0;
    for (unsigned i = 0; i < station->lent_count; i++) {
        uint8_t *frame = rte_pktmbuf_mtod(station->lent[i], uint8_t *);
        struct frame_path path = {0};
        size_t length = frame_parse(frame, station->lent[i]->data_len, &path);
        if (length == 0 || length > PORT_DATAGRAM_MAX) {
            station->port->counters.drops[PORT_DROP_MALFORMED]++;
            continue;
        }
        if (count == 0 || memcmp(&path, &last, sizeof path) != 0) {
            last = path;
            run = count;
            address_make(&station->sources[run], &path.source, path.source_port,
                         station->device->scope);
            station->locals[run] = path.destination;
        }
        datagrams[count++] = (struct port_datagram){frame + frame_headers_size(&path), length,
                                                    &station->sources[run], &station->locals[run]};
    }
    station->port->counters.bypass_received += count;
    return count;
}

void station_before_sleep(struct station *station, struct port_sleep *sleep)
{
    if (station->fetched_count > 0)
        port_sleep_at_most(sleep, 0);
    if (own_handover(station))
        handover_before_sleep(own_handover(station), sleep);
}

void station_after_sleep(struct station *station, const struct port_sleep *sleep)
{
    if (own_handover(station))
        handover_after_sleep(own_handover(station), sleep);
}

uint64_t station_overflows(const struct station *station)
{
    return station->device->handovers[station->index].overflows;
}
