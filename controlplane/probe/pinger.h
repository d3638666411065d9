/* Pings a peer through its link, one ping at a time. A handler may free the pinger. */
#pragma once

#include "controlplane/probe/wire.h"

struct pong {
    struct echo echo;
    int64_t round_trip;   /* microseconds */
    int64_t clock_offset; /* how far the peer's clock is ahead, to within half of that */
};

struct pinger_events {
    void (*answered)(void *context, const struct pong *pong);
    /* The last event; free the pinger. `reason` is printable. */
    void (*ended)(void *context, const char *reason);
    void *context;
};

struct pinger;

/* Sends the first ping too. */
struct pinger *pinger_open(const struct wiring *wiring, const char *link, struct terms terms,
                           struct pinger_events events);
/* Takes NULL. */
void pinger_free(struct pinger *pinger);

/* Once the last one was answered. `length` is from 1 to CHUNK_SMALL. */
void pinger_ping(struct pinger *pinger, size_t length);
