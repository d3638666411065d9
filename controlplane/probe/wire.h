/* A stream whose events run on the control thread. A handler may close its own wire. */
#pragma once

#include "controlplane/probe/terms.h"
#include "dataplane/stream.h"

#include <event2/event.h>

/* What every probe needs of its site. */
struct wiring {
    struct event_base *base;
    struct dataplane *dataplane;
};

struct wire_events {
    /* The message is valid during the call. */
    void (*message)(void *context, const struct chunk *message);
    void (*room)(void *context); /* NULL if none is ever asked for */
    /* The last event; close the wire. `reason` is printable. */
    void (*ended)(void *context, const char *reason);
    void *context;
};

struct wire;

/* `link` is a name that the data plane knows. */
struct wire *wire_open(const struct wiring *wiring, const char *link, struct terms terms,
                       struct wire_events events);
struct wire *wire_accept(const struct wiring *wiring, struct stream *stream,
                         struct wire_events events);

struct stream *wire_stream(const struct wire *wire);

/* Cancels what is queued, and tells the other end `reason`. Takes NULL. */
void wire_close(struct wire *wire, const char *reason);

void wire_set_timer(struct event *timer, int64_t microseconds);
