#include "controlplane/probe/wire.h"

#include "controlplane/base/text.h"
#include "dataplane/chunk_queue.h"

struct news {
    struct chunk_queue messages; /* bounded by the stream's credit */
    bool has_room;
    bool is_announced;
    char *end;
};

struct wire {
    struct stream *stream; /* NULL once closed */
    struct wire_events events;
    struct event *bell;
    bool is_in_handler;

    GMutex lock;
    struct news news;
};

static void clear_news(struct news *news)
{
    chunk_queue_clear(&news->messages);
    g_free(news->end);
}

static void wire_free(struct wire *wire)
{
    event_free(wire->bell);
    clear_news(&wire->news);
    g_mutex_clear(&wire->lock);
    g_free(wire);
}

/* Runs on any thread. */
static void deliver(void *context, uint64_t tag, const struct stream_event *event)
{
    struct wire *wire = context;

    (void)tag;
    g_mutex_lock(&wire->lock);
    if (event->kind == STREAM_MESSAGE)
        chunk_queue_push(&wire->news.messages, event->message);
    else if (event->kind == STREAM_ROOM)
        wire->news.has_room = true;
    else
        wire->news.end = text_printable(event->reason && *event->reason ? event->reason
                                                                        : "its daemon is stopping");
    bool was_announced = wire->news.is_announced;
    wire->news.is_announced = true;
    g_mutex_unlock(&wire->lock);
    /* Unlike event_active(), a timer lets the loop look at its sockets between two calls. */
    if (!was_announced)
        wire_set_timer(wire->bell, 0);
}

static void tell(struct wire *wire, struct news *news)
{
    const struct wire_events *events = &wire->events;
    struct chunk *message;
    size_t cost = 0;

    while (wire->stream && (message = chunk_queue_pop(&news->messages))) {
        cost += chunk_cost(message->length);
        events->message(events->context, message);
        chunk_unref(message);
    }
    if (wire->stream)
        stream_consumed(wire->stream, cost);
    if (wire->stream && news->end)
        events->ended(events->context, news->end);
    else if (wire->stream && news->has_room)
        events->room(events->context);
}

static void on_bell(evutil_socket_t unused, short what, void *argument)
{
    struct wire *wire = argument;

    (void)unused, (void)what;
    g_mutex_lock(&wire->lock);
    struct news news = wire->news;
    wire->news = (struct news){0};
    g_mutex_unlock(&wire->lock);

    wire->is_in_handler = true;
    tell(wire, &news);
    wire->is_in_handler = false;
    clear_news(&news);
    if (!wire->stream)
        wire_free(wire);
}

static struct wire *wire_new(const struct wiring *wiring, struct wire_events events)
{
    struct wire *wire = g_new0(struct wire, 1);

    wire->events = events;
    wire->bell = evtimer_new(wiring->base, on_bell, wire);
    g_mutex_init(&wire->lock);
    return wire;
}

struct wire *wire_open(const struct wiring *wiring, const char *link, struct terms terms,
                       struct wire_events events)
{
    struct wire *wire = wire_new(wiring, events);
    uint8_t greeting[STREAM_GREETING_MAX];
    struct encoder out = encoder_over(greeting, sizeof(greeting));

    terms_encode(&out, terms);
    wire->stream = stream_open(wiring->dataplane, link,
                               terms_are_of_flow(terms) ? STREAM_HISTORY : STREAM_CONTROL, greeting,
                               encoded_length(&out), (struct stream_listener){deliver, wire, 0});
    return wire;
}

struct wire *wire_accept(const struct wiring *wiring, struct stream *stream,
                         struct wire_events events)
{
    struct wire *wire = wire_new(wiring, events);

    wire->stream = stream;
    stream_accept(stream, (struct stream_listener){deliver, wire, 0});
    return wire;
}

struct stream *wire_stream(const struct wire *wire)
{
    return wire->stream;
}

void wire_close(struct wire *wire, const char *reason)
{
    if (!wire)
        return;
    stream_close(g_steal_pointer(&wire->stream), reason);
    if (!wire->is_in_handler)
        wire_free(wire);
}

void wire_set_timer(struct event *timer, int64_t microseconds)
{
    evtimer_add(timer,
                (&(struct timeval){microseconds / G_USEC_PER_SEC, microseconds % G_USEC_PER_SEC}));
}
