/* A stream as its core sees it. Only that core makes these calls, unless they say otherwise. */
#pragma once

#include "dataplane/inbox.h"
#include "dataplane/outlet.h"

#include <sys/queue.h>

struct braid;
struct core;

/* What takes a stream's messages to the other end: a link, or the same site. */
struct carrier {
    /* Takes what it can of `outgoing`. `consumed` is the credit returned since the last call. */
    void (*carry)(struct stream *stream, size_t consumed);
    /* The owner has closed the stream, which is freed next. */
    void (*close)(struct stream *stream, const char *reason);
};

struct stream_opening {
    const char *peer; /* NULL for this site */
    uint32_t link_id; /* it is lost if that link has been replaced meanwhile */
    bool is_strand;
    enum stream_priority priority;
    size_t greeting_length;
    uint8_t greeting[STREAM_GREETING_MAX];
};

/* What the owner has asked for since the core last looked. */
struct stream_requests {
    pthread_mutex_t lock;
    bool posted;
    struct chunk_queue messages;
    size_t consumed;
    uint64_t task;
    char *close_reason; /* not NULL once closed */
};

/* An incoming strand on the way to its braid. Under its bond's lock. */
struct loose_strand {
    LIST_ENTRY(stream) in_bond;
    uint64_t id;
    size_t head_cost; /* 0 until its head has brought the id */
    bool is_listed;
};

/* The core frees it, once the owner has closed it. */
struct stream {
    struct command attend;
    struct braid
        *braid; /* if not NULL, it has no core, and only `outlet` and `room_wanted` count */
    struct core *core;
    struct stream_requests requests;
    struct outlet outlet;
    atomic_size_t queued; /* the cost of what was sent and not yet released */
    atomic_size_t window;
    atomic_size_t room_wanted; /* 0 for none */
    atomic_bool is_limited;
    bool is_strand; /* of a braid, which hears of every change in its room */
    _Atomic enum hindrance hindrance;
    _Atomic enum hindrance hindrance_now;
    struct loose_strand loose;

    /* The rest is the core's alone. */
    struct stream_opening *opening; /* until the core has opened it */
    const struct carrier *carrier;  /* NULL before it is open and once it has ended */
    LIST_ENTRY(stream) siblings;    /* in the carrier's list */
    struct chunk_queue outgoing;
    uint64_t task;                       /* 0 for none */
    double hindrance_shares[HINDRANCES]; /* of the recent time */
    struct link *link;                   /* if a link carries it */
    struct channel *channel;
    bool awaits_head;         /* an incoming strand's first message */
    struct stream *other_end; /* if it stays on this site */
    size_t held;              /* by the other end, and not yet consumed */
    size_t credit;            /* the most that it may hold; from the receive budget */
    uint64_t passed_at;       /* when a limit last let it hand over a message */
};

LIST_HEAD(stream_list, stream);

struct stream_load {
    size_t queued;
    size_t window;
    enum hindrance hindrance;
    enum hindrance hindrance_now;
    bool is_limited;
};

/* stream_open(), once a core is chosen. Keeps no pointer into `opening`. Any thread. */
struct stream *stream_start(struct core *core, const struct stream_opening *opening,
                            struct stream_listener listener);

/* Any thread. */
struct stream_load stream_load(const struct stream *stream);

/* Gives STREAM_ROOM if it is wanted and due. Any thread. */
void stream_report_room(struct stream *stream);

/* The far end of a stream that was opened elsewhere. Attach it, and then announce it. */
struct stream *stream_new(struct core *core);
void stream_attach(struct stream *stream, const struct carrier *carrier, struct stream_list *list);

/* Messages of this cost have reached the other end, and the window is now `window`. */
void stream_release(struct stream *stream, size_t cost, size_t window);

/* Gives the last event, and parts the stream from its carrier, which must forget it. */
void stream_end(struct stream *stream, enum stream_event_kind kind, const char *reason);
