#include "dataplane/link/path_size.h"

#include "dataplane/link/tuning.h"

enum {
    ETHERNET_DATAGRAM = 1472,
    IPV6_EXTRA = 20,
    SEARCH_PRECISION = 16,
    PROBE_TRIES = 3,
    LEAST_SIZE_TRIES = 16, /* failing ends the connection, which chance must never do */
    BLACK_HOLE_STRIKES = 3,
};

/* On a short path all tries fit in one bad moment. */
static const uint64_t LEAST_SIZE_PATIENCE = 2 * SECOND;

/* Ethernet with IPv4 and with IPv6, and jumbo frames with IPv6. 0 if none is left to try. */
static size_t likely_size(const struct path_size *path)
{
    static const size_t sizes[] = {ETHERNET_DATAGRAM, ETHERNET_DATAGRAM - IPV6_EXTRA,
                                   WIRE_DATAGRAM_MAX - IPV6_EXTRA};
    for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++)
        if (path->size < sizes[i] && sizes[i] < path->too_long)
            return sizes[i];
    return 0;
}

/* The limit and the usual sizes are the likely answers, so they come before the halving. */
static void choose_probe(struct path_size *path)
{
    path->probe_losses = 0;
    if (path->too_long > path->limit)
        path->probe = path->size < path->limit ? path->limit : 0;
    else if (likely_size(path) > 0)
        path->probe = likely_size(path);
    else if (path->size + SEARCH_PRECISION < path->too_long)
        path->probe = (path->size + path->too_long) / 2;
    else
        path->probe = 0;
}

void path_size_search(struct path_size *path)
{
    path->too_long = path->limit + 1;
    choose_probe(path);
}

void path_size_init(struct path_size *path, size_t limit)
{
    *path = (struct path_size){
        .size = WIRE_DATAGRAM_MIN,
        .limit = limit == 0 ? ETHERNET_DATAGRAM : lesser(limit, WIRE_DATAGRAM_MAX),
    };
    path_size_search(path);
}

void path_size_start_over(struct path_size *path)
{
    path->strikes = 0;
    path->size = WIRE_DATAGRAM_MIN;
    path_size_search(path);
}

void path_size_raise_limit(struct path_size *path, size_t limit)
{
    limit = lesser(limit, WIRE_DATAGRAM_MAX);
    if (limit <= path->limit)
        return;
    path->limit = limit;
    path_size_search(path);
}

void path_size_forgo_above(struct path_size *path, uint64_t now, size_t longest)
{
    while (path_size_probe_due(path) > longest) {
        path->too_long = path->probe;
        choose_probe(path);
        path->search_ended_at = now;
    }
}

size_t path_size_probe_due(const struct path_size *path)
{
    return path->probe_in_flight ? 0 : path->probe;
}

bool path_size_fell_short(const struct path_size *path)
{
    return path->probe == 0 && path->size < path->limit;
}

static void observe_probe(struct path_size *path, uint64_t now, const struct fate *fate)
{
    path->probe_in_flight = false;
    if (fate->bytes != path->probe)
        return;
    if (fate->acknowledged) {
        path->size = path->probe;
        path->strikes = 0;
    } else if (path->probe == WIRE_DATAGRAM_MIN) {
        path->is_too_narrow = ++path->probe_losses >= LEAST_SIZE_TRIES &&
                              now - path->doubted_at >= LEAST_SIZE_PATIENCE;
        return;
    } else if (++path->probe_losses == PROBE_TRIES) {
        path->too_long = path->probe;
    } else {
        return;
    }
    choose_probe(path);
    path->search_ended_at = now;
}

/* A false alarm costs little: the search that follows tries the limit first. */
static void observe_loss(struct path_size *path, uint64_t now, const struct flight *flight)
{
    if (flight->mark.sent_at < path->struck_at)
        return;
    path->struck_at = now;
    if (++path->strikes < BLACK_HOLE_STRIKES)
        return;
    if (path->size > WIRE_DATAGRAM_MIN) {
        path_size_start_over(path);
    } else if (path->probe == 0) {
        path->probe = WIRE_DATAGRAM_MIN;
        path->doubted_at = now;
    }
}

/* Only a packet that fills a datagram shows that datagrams of the present size get through. */
void path_size_observe(struct path_size *path, uint64_t now, const struct fate *fate)
{
    const struct flight *flight = fate->flight;
    if (flight->kind == FLIGHT_SIZE_PROBE)
        observe_probe(path, now, fate);
    else if (flight->kind == FLIGHT_FRAGMENTS && !fate->acknowledged)
        observe_loss(path, now, flight);
    else if (fate->acknowledged && fate->piece.length >= flight->stride &&
             flight->stride + WIRE_FRAGMENT_OVERHEAD >= path->size)
        path->strikes = 0;
}
