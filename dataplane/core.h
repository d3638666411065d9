/*
 * A poll-mode core: one thread with its port, its connection of each link, and their streams. Cores
 * share no state of packets; what they do share, they touch for a message or a burst at most.
 */
#pragma once

#include "dataplane/ledger.h"
#include "dataplane/stream_core.h"
#include "nic/port.h"

#define CORE_STOPPED "this site is stopping"

enum {
    CORE_OFFERS = 64
};

/* The data plane's. It outlives the cores. */
struct core_shared {
    struct core *cores;
    atomic_bool stopping;
    struct link_budgets budgets;
    _Atomic uint64_t braids_opened;
    struct chunk_pool *send_pool;
    struct chunk_pool *receive_pool;
    struct ledger *ledger;
    stream_arrival_fn *on_stream;
    void *context;
    pthread_mutex_t bond_lock; /* of the rest; held while the link listener runs */
    LIST_HEAD(, bond) bonds;   /* that have not ended */
    struct link_listener listener;
};

TAILQ_HEAD(link_list, link);

struct core {
    /* For any thread. */
    struct core_shared *shared;
    struct inbox *inbox;
    unsigned index;
    bool may_spin; /* it has a CPU to itself */
    /* Ids in handshakes. The end that finishes first sends at once, and that is no offence. */
    _Atomic uint32_t offered_ids[CORE_OFFERS];
    atomic_bool has_turned;                         /* since the last roll call that all answered */
    _Atomic uint64_t port_drops[PORT_DROP_REASONS]; /* as the core last read them */
    _Atomic uint64_t busy_time; /* in turns that had work; idle spinning does not count */
    _Atomic double busy_share;  /* of the recent time */

    /* The rest is for whoever holds the seat: the core's thread, but for while that sleeps. */
    pthread_mutex_t seat;
    uint64_t wakes_at; /* 0 unless it sleeps */
    struct port *port;
    struct link_list links; /* the one whose turn to send is next comes first */
    struct stream_list same_site_streams;
    uint64_t same_site_deadline; /* when a limit lets one of those go on */
    struct rates *rates;         /* NULL until there are any */
    uint64_t now;
    uint64_t last_message; /* when one was last handed to a stream */
    uint64_t last_traffic; /* when one was last queued, acknowledged or handed on */
    uint64_t last_sample;  /* of hindrances */
    uint64_t sampled_busy_time;
    bool has_worked; /* in this turn */
    uint64_t next_tidy;
};

/* The loop. Returns 0 once `stopping` is set and the inbox rung, with every stream ended. */
int core_run(void *argument);

/*
 * Any other thread, after posting, in place of inbox_ring(). If the core sleeps, the caller runs
 * the commands and sends a burst itself, and wakes the core only for what is left.
 */
void core_stand_in(struct core *core);

/* The id is of a link now, and no longer of an offer. */
void core_forget_offer(struct core *core, uint32_t id);

/* Gives a new stream its carrier, or ends it. */
void core_open_stream(struct core *core, struct stream *stream,
                      const struct stream_opening *opening);
