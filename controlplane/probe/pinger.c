#include "controlplane/probe/pinger.h"

struct pinger {
    struct dataplane *dataplane;
    struct wire *wire;
    struct pinger_events events;
    int64_t sent_at; /* 0 while no ping is out */
};

static void on_ended(void *context, const char *reason)
{
    const struct pinger *pinger = context;

    pinger->events.ended(pinger->events.context, reason);
}

static void on_message(void *context, const struct chunk *message)
{
    struct pinger *pinger = context;
    struct pong pong = {.round_trip = g_get_monotonic_time() - pinger->sent_at};

    if (pinger->sent_at == 0 || !echo_decode(message, &pong.echo)) {
        on_ended(pinger, "its answer was malformed");
        return;
    }
    pinger->sent_at = 0;
    pong.clock_offset = pong.echo.clock - (g_get_real_time() - pong.round_trip / 2);
    pinger->events.answered(pinger->events.context, &pong);
}

struct pinger *pinger_open(const struct wiring *wiring, const char *link, struct terms terms,
                           struct pinger_events events)
{
    struct pinger *pinger = g_new(struct pinger, 1);

    *pinger = (struct pinger){.dataplane = wiring->dataplane, .events = events};
    pinger->wire =
        wire_open(wiring, link, terms, (struct wire_events){on_message, NULL, on_ended, pinger});
    pinger_ping(pinger, 1);
    return pinger;
}

void pinger_free(struct pinger *pinger)
{
    if (pinger)
        wire_close(pinger->wire, "it is over");
    g_free(pinger);
}

void pinger_ping(struct pinger *pinger, size_t length)
{
    pinger->sent_at = g_get_monotonic_time();
    stream_send(wire_stream(pinger->wire), blank_message(pinger->dataplane, length));
}
