/*
 * Streams, as the control plane sees them: two-way, reliable, ordered and credited sequences of
 * messages, to a peer or to this site itself. No call blocks on the network. One thread at a time
 * owns a stream and makes all calls on it.
 */
#pragma once

#include "dataplane/chunk.h"

#include <stdbool.h>

enum {
    STREAM_GREETING_MAX = 512,
    STREAM_REASON_MAX = 400,
};

enum stream_priority {
    STREAM_CONTROL,
    STREAM_LIVE,
    STREAM_HISTORY,
    STREAM_PRIORITIES,
};

enum stream_event_kind {
    STREAM_MESSAGE,
    STREAM_ROOM,    /* asked for by stream_want_room() */
    STREAM_REFUSED, /* the other end closed the stream; the last event */
    STREAM_LOST,    /* there is no link, or it went down; the last event */
};

/* What keeps a stream from sending faster. */
enum hindrance {
    HINDRANCE_NONE, /* it would take more */
    HINDRANCE_LINK,
    HINDRANCE_LIMIT,
    HINDRANCE_MEMORY,   /* this site's */
    HINDRANCE_RECEIVER, /* it grants no credit */
    HINDRANCES,
};

struct stream_event {
    enum stream_event_kind kind;
    struct chunk *message; /* STREAM_MESSAGE: the listener owns this reference */
    const char *reason;    /* the last event: untrusted text, valid during the call */
};

/* `deliver` runs on any thread, even inside a stream call. It only queues the event. */
struct stream_listener {
    void (*deliver)(void *context, uint64_t tag, const struct stream_event *event);
    void *context;
    uint64_t tag;
};

struct dataplane;
struct stream;

/*
 * Opens a stream to `peer`, or to this site if `peer` is NULL. The greeting is handed to the other
 * end's `on_stream`. Failure arrives as an event, and the stream must be closed all the same.
 */
struct stream *stream_open(struct dataplane *dataplane, const char *peer,
                           enum stream_priority priority, const void *greeting,
                           size_t greeting_length, struct stream_listener listener);

/*
 * Once, before the first message. Tasks share a link equally, however many streams each has, and
 * keep to their limits. `task` is not 0.
 */
void stream_join_task(struct stream *stream, uint64_t task);

/* Of a stream that has joined a task: what held it back for most of the last second or so. */
enum hindrance stream_hindrance(const struct stream *stream);
/* The same at the latest look, some 50 ms ago at most. It is quick, and it flickers. */
enum hindrance stream_hindrance_now(const struct stream *stream);

/* What is queued or unacknowledged, in chunk_cost() units. */
size_t stream_backlog(const struct stream *stream);

/* Takes an incoming stream. Its events, a last one included, are held until this call. */
void stream_accept(struct stream *stream, struct stream_listener listener);

/* Queues a message of at least one byte, taking over the caller's reference. Ignores the window. */
void stream_send(struct stream *stream, struct chunk *message);

/*
 * The same in two steps, for an owner that waits for answers: what is queued may not leave until
 * the push. That sends the first of it on the caller's own thread if the core is asleep, which is
 * quicker than waking it. Any stream's listener may run meanwhile, so hold no lock that one takes.
 */
void stream_queue(struct stream *stream, struct chunk *message);
void stream_push(struct stream *stream);

/*
 * How much more, in chunk_cost() units, is worth queueing now: the window less what is queued or
 * unacknowledged. The window follows bandwidth x delay, so that chunks stay in cache, and all
 * windows together stay within the send budget. An empty queue has room for a full chunk.
 */
size_t stream_room(const struct stream *stream);

/*
 * Asks for one STREAM_ROOM event as soon as stream_room() is at least `cost`, or all is sent. Under
 * a limit, where windows are small, a quarter of the window is enough if it holds a full chunk.
 */
void stream_want_room(struct stream *stream, size_t cost);

/* Returns the credit of received messages that are done with: the sum of their chunk_cost(). */
void stream_consumed(struct stream *stream, size_t cost);

/*
 * Cancels what is queued, tells the other end `reason`, and frees the stream and the credit that it
 * holds. When this returns, the listener is not running and never will be again.
 */
void stream_close(struct stream *stream, const char *reason);

/* Where senders take their chunks. */
struct chunk_pool *dataplane_send_pool(struct dataplane *dataplane);

/*
 * Announces an incoming stream, on any thread, and must not block. `peer` is NULL for this site;
 * it and the greeting are valid during the call. The callee owns the stream, and sooner or later,
 * on any thread, accepts or closes it.
 */
typedef void stream_arrival_fn(void *context, struct stream *stream, const char *peer,
                               const void *greeting, size_t greeting_length);
