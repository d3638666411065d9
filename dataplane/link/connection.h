/*
 * The transport, as a state machine: given datagrams and the time, it returns datagrams, events and
 * a deadline. It has no socket, thread or clock, calls nobody back and never blocks. One thread
 * makes all calls on a connection and its channels. Times are nanoseconds on any clock
 * that never steps back.
 *
 * One turn of a loop is:
 *     connection_receive      for each datagram that is waiting
 *     channel_*               whatever the streams' owners asked for
 *     connection_plan, _fill  until the plan is empty or the port is full; this also runs timers
 *     connection_next_event   until there is none (and best before planning too)
 *     sleep                   until a datagram, a request or connection_deadline
 *
 * A channel is this layer's half of a stream: what stream.h shares between threads is built on it.
 */
#pragma once

#include "crypto/seal.h"
#include "dataplane/chunk.h"
#include "dataplane/link/wire.h"
#include "dataplane/stream.h"

#include <stdbool.h>
#include <sys/socket.h>

enum {
    /* What loose channels may have sent. Beyond it their fragments are dropped, and come again. */
    LOOSE_COST_MAX = 8 * 1024 * 1024,
    LOOSE_HEAD_MAX = 2 * STREAM_GREETING_MAX,
};

struct connection;
struct channel;

/* In chunk_cost() units. Set `limit` and zero the rest; `reserved` is for reading. */
struct budget {
    size_t limit;
    atomic_size_t reserved;
};

/*
 * Shared by connections on any threads, which it outlives. Each channel can always hold one full
 * chunk each way, so that none can starve another; the budgets bound all that is held beyond that.
 */
struct link_budgets {
    struct budget receive;
    struct budget send;
};

struct connection_settings {
    uint32_t local_id;  /* what the peer writes in its packets; unique among the loop's */
    uint32_t remote_id; /* the peer's local_id */
    struct sockaddr_storage address; /* where the peer is thought to be; plain (nic/address.h) */
    bool address_is_claimed;         /* by the peer alone: it must answer a challenge first */
    struct seal_secret send_secret;
    struct seal_secret receive_secret;
    struct seal_limits seal_limits; /* zero but in tests */
    size_t datagram_limit;          /* the lesser of both ports' limits; 0 if unknown */
    size_t peer_receive_capacity;   /* the peer's port_receive_capacity; 0 if unknown */
    bool admits_loose;              /* the peer's channels wait for channel_adopt() */
    struct chunk_pool *receive_pool;
    struct link_budgets *budgets;
};

/* Why a datagram, or the rest of it, was thrown away. */
enum link_drop {
    LINK_DROP_TRUNCATED, /* shorter than its header says */
    LINK_DROP_MALFORMED, /* not a packet of this version and connection */
    LINK_DROP_DAMAGED,   /* its tag is wrong */
    LINK_DROP_REPLAYED,  /* seen before, or too old to tell */
    LINK_DROP_SCATTERED, /* too many gaps before it, or no owner; it will be resent */
    LINK_DROP_REASONS,
};

enum connection_end {
    CONNECTION_ALIVE,
    CONNECTION_CLOSED_HERE,
    CONNECTION_CLOSED_BY_PEER,
    CONNECTION_NO_UDP,    /* datagrams never got through both ways, or only very short ones do */
    CONNECTION_TIMED_OUT, /* the peer fell silent, or no longer hears us */
    CONNECTION_VIOLATION, /* the peer broke the protocol */
    CONNECTION_KEYS_SPENT,
};

/* Totals since connection_new. Bytes are whole datagrams unless named otherwise. */
struct connection_statistics {
    uint64_t sent_datagrams;
    uint64_t sent_bytes;
    uint64_t received_datagrams; /* dropped ones included */
    uint64_t received_bytes;
    uint64_t sent_packets;    /* a datagram holds one or more */
    uint64_t lost_packets;    /* loss is lost_packets / sent_packets */
    uint64_t spurious_losses; /* packets among those that turned out only to be late */
    uint64_t resent_bytes;    /* of messages */
    uint64_t probe_timeouts;
    uint64_t key_updates;
    uint64_t moves; /* times that the peer was followed to another address */
    uint64_t drops[LINK_DROP_REASONS];
    uint64_t round_trip; /* smoothed, in nanoseconds; 0 until confirmed */
    uint64_t least_round_trip;
    uint64_t bandwidth; /* estimated, in bytes a second */
    size_t congestion_window;
    size_t datagram_size;
    bool is_sizing; /* longer datagrams are still being tried */
    unsigned channels;
    struct sockaddr_storage address;
};

enum link_event_kind {
    LINK_CONFIRMED,       /* datagrams have gone both ways; channels may be used before it */
    LINK_CHANNEL_OPENED,  /* by the peer: `greeting`, `priority`. It must be channel_close()d */
    LINK_CHANNEL_MESSAGE, /* `message`, whose reference is now the caller's */
    LINK_CHANNEL_ROOM,    /* `released` or `window` changed */
    LINK_CHANNEL_CLOSED,  /* by the peer: `reason`. The channel's last event; still close it */
    LINK_ENDED,           /* `end`, `reason`. The last event; every channel is lost */
};

/* `greeting` and `reason` are valid until the next connection_next_event or connection_free. */
struct link_event {
    enum link_event_kind kind;
    struct channel *channel;
    void *owner; /* the channel's */
    const void *greeting;
    size_t greeting_length;
    enum stream_priority priority;
    struct chunk *message;
    size_t released;    /* cost of the messages acknowledged since the last such event */
    size_t window;      /* channel_window() */
    const char *reason; /* NUL-terminated, untrusted, at most STREAM_REASON_MAX bytes with NUL */
    enum connection_end end;
};

/* Up to `count` datagrams of `size` bytes are ready to go. */
struct link_burst {
    unsigned count;
    size_t size;
    const struct sockaddr_storage *destination; /* valid until connection_fill */
};

/* NULL if seal_unsupported. The caller wipes its copy of the secrets. */
struct connection *connection_new(const struct connection_settings *settings, uint64_t now);

/*
 * Frees every channel and chunk that it holds, and returns all that it reserved of the budgets.
 * Sends nothing. Takes NULL.
 */
void connection_free(struct connection *connection);

/*
 * Ends the connection. The next plan holds a packet that tells the peer `reason`, sent only once.
 * An end for a violation leaves such a packet too, so plan and fill once more after LINK_ENDED.
 */
void connection_close(struct connection *connection, const char *reason);

/*
 * Reads the local_id that a datagram is for, unauthenticated. Returns 0, -EMSGSIZE if it is too
 * short, or -EPROTO if it is not of this wire version.
 */
int connection_id_of(const uint8_t *datagram, size_t length, uint32_t *id);

/* Where the peer is now. The pointer lasts as long as the connection; a plan may change it. */
const struct sockaddr_storage *connection_address(const struct connection *connection);

/*
 * For a datagram from connection_address. Takes any bytes at all, and may overwrite them. Read
 * `now` after the datagram has come. Returns how many of the bytes were authentic and fresh.
 */
size_t connection_receive(struct connection *connection, uint64_t now, uint8_t *datagram,
                          size_t length);

/* The same for a datagram from any other plain address, to which the peer may have moved. */
size_t connection_receive_from(struct connection *connection, uint64_t now,
                               const struct sockaddr_storage *source, uint8_t *datagram,
                               size_t length);

/* Has longer datagrams tried, if `limit` is above the datagram_limit so far. */
void connection_raise_datagram_limit(struct connection *connection, size_t limit);

/* Runs the timers that are due, and says what to reserve. A count of 0 means nothing to send. */
struct link_burst connection_plan(struct connection *connection, uint64_t now);

/*
 * Seals up to `count` datagrams, at most as many as just planned, into buffers of the planned size.
 * Returns how many, which may be fewer or none. All are full but the last, which has `last_length`.
 * No other call on the connection may come between the plan and this. A plan may be dropped.
 */
unsigned connection_fill(struct connection *connection, uint64_t now, uint8_t *const *buffers,
                         unsigned count, size_t *last_length);

/*
 * When to plan again if nothing else happens; ask after an empty plan. UINT64_MAX once ended.
 * While the port is full, wait for the port instead.
 */
uint64_t connection_deadline(const struct connection *connection);

/* False if there is no event. Any call may be made between two of these. */
bool connection_next_event(struct connection *connection, struct link_event *event);

void connection_read_statistics(const struct connection *connection,
                                struct connection_statistics *statistics);

/*
 * Opens a channel. The greeting, of up to STREAM_GREETING_MAX bytes, is copied. NULL if the
 * connection has ended or WIRE_CHANNELS opened by this end are in use. One is in use until both
 * ends have closed it.
 */
struct channel *channel_open(struct connection *connection, enum stream_priority priority,
                             const void *greeting, size_t greeting_length, void *owner);

/* Names what the events of a channel that the peer opened will carry as `owner`. */
void channel_set_owner(struct channel *channel, void *owner);

/*
 * Until this call a loose channel gets no credit. A first message within LOOSE_HEAD_MAX is always
 * taken, and others only within LOOSE_COST_MAX. May be repeated, and made on any channel.
 */
void channel_adopt(struct channel *channel);

/*
 * Queues a message of 1 to CHUNK_CAPACITY bytes and takes over the caller's reference, whatever the
 * window. If the peer has closed the channel or the connection has ended, it is dropped.
 */
void channel_send(struct channel *channel, struct chunk *message);

/*
 * How much, in chunk_cost() units, is worth having sent and not yet `released`. At least
 * CHUNK_CAPACITY. It grows once messages are sent, and every change raises LINK_CHANNEL_ROOM.
 */
size_t channel_window(const struct channel *channel);

/* Returns the credit of messages that were handed out: the sum of their chunk_cost(). */
void channel_consumed(struct channel *channel, size_t cost);

/*
 * Drops what is queued either way, returns the channel's credit and tells the peer `reason` (NULL
 * for none; cut to fit). No further event names the channel, and the caller must forget it.
 */
void channel_close(struct channel *channel, const char *reason);
