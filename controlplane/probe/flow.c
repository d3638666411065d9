#include "controlplane/probe/flow.h"

enum {
    /* Only whole messages are counted, so they are short until a long one is a small share. */
    SHORT_MESSAGE = 4096,
    SHORT_UNTIL = 16 << 20,
};

/* As one task among the others, a bench takes its share of the link and no more. */
static const uint64_t BENCH_TASK = UINT64_MAX;

struct flow {
    struct wire *wire;
    char *end;

    /* Only where it pours. Each is queued again and again, so a backlog takes no memory. */
    struct chunk *short_message;
    struct chunk *long_message;
    uint64_t poured; /* in chunk_cost() units */

    int64_t first_arrival; /* or 0 */
    uint64_t received;
};

static void pour(void *context)
{
    struct flow *flow = context;
    struct stream *stream = wire_stream(flow->wire);
    bool is_early = flow->poured < SHORT_UNTIL + stream_backlog(stream);
    struct chunk *message = is_early ? flow->short_message : flow->long_message;
    size_t cost = chunk_cost(message->length);

    for (size_t count = stream_room(stream) / cost; count > 0; count--) {
        stream_send(stream, chunk_ref(message));
        flow->poured += cost;
    }
    stream_want_room(stream, CHUNK_CAPACITY);
}

static void on_message(void *context, const struct chunk *message)
{
    struct flow *flow = context;

    if (flow->first_arrival == 0)
        flow->first_arrival = g_get_monotonic_time();
    else
        flow->received += message->length;
}

static void on_ended(void *context, const char *reason)
{
    struct flow *flow = context;

    flow->end = g_strdup(reason);
    wire_close(g_steal_pointer(&flow->wire), NULL);
}

static void start_pouring(struct flow *flow, struct dataplane *dataplane)
{
    flow->short_message = blank_message(dataplane, SHORT_MESSAGE);
    flow->long_message = blank_message(dataplane, CHUNK_PAYLOAD);
    stream_join_task(wire_stream(flow->wire), BENCH_TASK);
    pour(flow);
}

static struct wire_events events_of(struct flow *flow)
{
    return (struct wire_events){on_message, pour, on_ended, flow};
}

struct flow *flow_open(const struct wiring *wiring, const char *link, enum service service)
{
    struct flow *flow = g_new0(struct flow, 1);

    flow->wire = wire_open(wiring, link, (struct terms){.service = service}, events_of(flow));
    if (service == SERVICE_DISCARD)
        start_pouring(flow, wiring->dataplane);
    return flow;
}

struct flow *flow_accept(const struct wiring *wiring, struct stream *stream, enum service service)
{
    struct flow *flow = g_new0(struct flow, 1);

    flow->wire = wire_accept(wiring, stream, events_of(flow));
    if (service == SERVICE_POUR)
        start_pouring(flow, wiring->dataplane);
    return flow;
}

void flow_free(struct flow *flow)
{
    if (!flow)
        return;
    wire_close(flow->wire, "the bench is over");
    chunk_unref(flow->short_message);
    chunk_unref(flow->long_message);
    g_free(flow->end);
    g_free(flow);
}

struct tally flow_tally(const struct flow *flow)
{
    return (struct tally){
        .bytes = flow->received,
        .microseconds = flow->first_arrival ? g_get_monotonic_time() - flow->first_arrival : 0,
        .hindrance = flow->wire ? stream_hindrance(wire_stream(flow->wire)) : HINDRANCE_NONE,
    };
}

const char *flow_end(const struct flow *flow)
{
    return flow->end;
}
