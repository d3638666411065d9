/*
 * A poll-mode core: one thread with its port, its links and their streams. Cores share only the
 * pools, the ledger and the listeners, so a data plane could have several.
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
    struct chunk_pool *send_pool;
    struct chunk_pool *receive_pool;
    struct ledger *ledger;
    stream_arrival_fn *on_stream;
    void *context;
    pthread_mutex_t listener_lock; /* held while the link listener runs */
    struct link_listener listener;
};

TAILQ_HEAD(link_list, link);

struct core {
    /* For any thread. */
    struct core_shared *shared;
    struct inbox *inbox;
    atomic_bool stopping;
    /* Ids in handshakes. The end that finishes first sends at once, and that is no offence. */
    _Atomic uint32_t offered_ids[CORE_OFFERS];

    /* The core's own while it runs. */
    struct port *port;
    struct link_budgets budgets;
    struct link_list links; /* the one whose turn to send is next comes first */
    struct stream_list same_site_streams;
    uint64_t same_site_deadline; /* when a limit lets one of those go on */
    struct rates *rates;         /* NULL until there are any */
    uint64_t now;
    uint64_t last_message; /* when one was last handed to a stream */
    uint64_t last_sample;  /* of hindrances */
    uint64_t next_tidy;
};

/* The loop. Returns 0 once `stopping` is set and the inbox rung, with every stream ended. */
int core_run(void *argument);

/* Gives a new stream its carrier, or ends it. */
void core_open_stream(struct core *core, struct stream *stream,
                      const struct stream_opening *opening);
