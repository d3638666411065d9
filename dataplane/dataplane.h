/*
 * The data plane: poll-mode cores, a port for each, and a link to each peer that the handshake has
 * given keys for. stream.h has what travels on the links. One thread, the control thread, makes the
 * calls below. None waits for the network, and none may be made from a callback.
 */
#pragma once

#include "crypto/seal.h"
#include "dataplane/stream.h"
#include "nic/port.h"

#include <netinet/in.h>
#include <sys/socket.h>

enum {
    DATAPLANE_CORES_MAX = 16
};

struct dataplane_options {
    const char *nic;                /* as for port_open() */
    struct sockaddr_storage listen; /* port 0 picks a free one */
    size_t send_budget;             /* bytes that all streams' windows share */
    size_t receive_budget;          /* bytes that all streams' credit shares */
    stream_arrival_fn *on_stream;
    void *context;
    unsigned cores; /* 0 for one */
    bool is_pinned; /* by runtime_pin(), so that the cores may spin */
};

/*
 * Starts DPDK if need be, opens the ports and starts the cores. On failure returns NULL, with a
 * sentence for the user in `error`. A process may have several data planes with "udp" ports.
 */
struct dataplane *dataplane_new(const struct dataplane_options *options, char *error,
                                size_t error_size);

/*
 * Tells the peers, loses every stream and stops the cores. No callback runs afterwards. Streams
 * that are still open take calls, and must be closed before dataplane_free().
 */
void dataplane_stop(struct dataplane *dataplane);

/* Stops first if need be. Every chunk must be back. Takes NULL. runtime_stop() may follow. */
void dataplane_free(struct dataplane *dataplane);

/* Has every core taken a turn since this was last true? Wakes those that sleep. Any one thread. */
bool dataplane_call_roll(struct dataplane *dataplane);

/* What each side of a handshake tells the other. */
struct link_offer {
    uint64_t connection_id;    /* by which the offering side knows the connection; never 0 */
    uint16_t udp_port;         /* of its first core, in host order; the others' follow */
    uint32_t largest_datagram; /* that its port receives */
    uint32_t receive_buffer;   /* bytes that can wait in its port */
    unsigned cores;            /* at least 1 */
    struct in6_addr host;      /* of a port that has its own address; else zeroes */
};

/* A link joins core i of one site to core i of the other, for as many as both have. */
static inline unsigned link_connections(const struct link_offer *ours,
                                        const struct link_offer *theirs)
{
    return ours->cores < theirs->cores ? ours->cores : theirs->cores;
}

/* An offer with a new random id. It reserves nothing, so a handshake may drop it. */
struct link_offer dataplane_offer(struct dataplane *dataplane);

/* Of one connection. Those of a link differ in `theirs.udp_port` and, always, in their secrets. */
struct link_setup {
    struct link_offer ours;
    struct link_offer theirs;        /* untrusted; values out of range are clamped */
    struct sockaddr_storage address; /* the peer's; its port is replaced by theirs.udp_port */
    struct seal_secret send_secret;
    struct seal_secret receive_secret;
};

/*
 * A peer may have further links, named PEER/NUMBER in all calls below. Each has PEER's limit, and
 * the streams that come on it are PEER's.
 */
#define LINK_NUMBER_MARK "/"

/*
 * Starts a link to `peer`, with link_connections() setups. An older link of that name ends without
 * a callback, and its streams are lost. Streams may be opened at once. Keeps no pointer; the caller
 * wipes its own secrets.
 */
void dataplane_connect(struct dataplane *dataplane, const char *peer,
                       const struct link_setup *setups);

/*
 * Ends the link to `peer`, if there is one, without a callback. Its streams are lost for `reason`,
 * and the peer is told that the link is closed.
 */
void dataplane_disconnect(struct dataplane *dataplane, const char *peer, const char *reason);

/*
 * Both run on a core and must not block; strings are valid during the call. `connection_id` is
 * that of `ours`: an event may cross a newer dataplane_connect(), so compare it.
 */
struct link_listener {
    /* Datagrams have passed both ways, on every connection. */
    void (*confirmed)(void *context, const char *peer, uint64_t connection_id);
    /* The link is gone, confirmed or not, and its streams are lost. `reason` is untrusted text. */
    void (*down)(void *context, const char *peer, uint64_t connection_id, const char *reason);
    void *context;
};

/* Replaces the listener. When this returns the old one is not running. A zeroed one is none. */
void dataplane_set_link_listener(struct dataplane *dataplane, struct link_listener listener);

/* Of what is sent to a peer, or else of what a task's streams send to each site. */
struct rate_limit {
    const char *peer;
    uint64_t task; /* as given to stream_join_task(); 0 with a peer */
    uint64_t rate; /* bytes a second, of IP packets; within this site, of messages. 0 for none */
};

/* Replaces all limits, for links and streams that exist and those to come. Keeps no pointer. */
void dataplane_set_limits(struct dataplane *dataplane, const struct rate_limit *limits,
                          size_t count);

struct link_connection {
    struct sockaddr_storage address; /* where its datagrams go */
    uint64_t sent_bytes;
    uint64_t received_bytes;
    bool is_confirmed;
};

struct link_statistics {
    /* Over all links to the peer since the start. Bytes are whole datagrams (UDP payload). */
    uint64_t sent_bytes;
    uint64_t received_bytes;
    uint64_t sent_packets;
    uint64_t lost_packets;
    uint64_t resent_bytes; /* of messages */
    uint64_t moves;        /* times that the peer was followed to another address */
    /* Of the current link, or 0. The longest round trip and the least size of its connections. */
    uint64_t rtt_microseconds;
    uint64_t least_rtt_microseconds;
    uint32_t packet_size;
    bool is_sizing; /* longer packets are still being tried */
    unsigned connection_count;
    struct link_connection connections[DATAPLANE_CORES_MAX];
};

/* All zero for a peer that never had a link. */
struct link_statistics dataplane_link_statistics(struct dataplane *dataplane, const char *peer);

/* Those of each core's port, which do not change. */
struct socket_buffers dataplane_socket_buffers(const struct dataplane *dataplane);

enum packet_refusal {
    PACKET_DAMAGED,            /* its tag did not check */
    PACKET_REPLAYED,           /* its number was seen before, or is too old to tell */
    PACKET_TRUNCATED,          /* too short to be a packet */
    PACKET_UNKNOWN_CONNECTION, /* for no link that exists here */
    PACKET_MALFORMED,          /* of another protocol or version, or authentic but senseless */
    PACKET_REFUSALS,
};

/* Fills in how many datagrams were refused since the start, by cause. */
void dataplane_refusals(struct dataplane *dataplane, uint64_t counts[PACKET_REFUSALS]);

/* A name for status, such as "unknown_connection". */
const char *packet_refusal_name(enum packet_refusal cause);

/* Times are in nanoseconds since the data plane started. */
struct dataplane_load {
    uint64_t age;
    unsigned core_count;
    struct core_load {
        uint64_t busy_time; /* with packets to move, or waiting for a CPU to move them on */
        bool is_saturated;  /* it was busy for nearly all of the last second or so */
    } cores[DATAPLANE_CORES_MAX];
};

struct dataplane_load dataplane_load(const struct dataplane *dataplane);

/* How many datagrams all ports dropped since the start. Each core reads its own every 2 s. */
uint64_t dataplane_port_drops(struct dataplane *dataplane, enum port_drop reason);
