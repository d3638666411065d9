/* Dials one peer, at each of its addresses in turn, again and again until it is greeted. */
#pragma once

#include "controlplane/peer/handshake.h"

enum {
    DIALLER_PAUSE_MIN_MS = 50,
    DIALLER_PAUSE_MAX_MS = 1000,
};

struct dialler_events {
    /* The callee owns the handshake, and the dialler has stopped. */
    void (*greeted)(void *context, struct handshake *handshake);
    /* No address worked this time. It tells of the one that got furthest. */
    void (*failed)(void *context, struct link_verdict verdict, const char *reason);
    void *context;
};

struct dialler;

/* Starts at once. `address` is HOST:PORT or [IPv6]:PORT. */
struct dialler *dialler_new(struct local_site *site, const char *address,
                            const struct public_key *key, const struct dialler_events *events);
void dialler_free(struct dialler *dialler);

/* Drops the attempt that is under way, and makes no other. */
void dialler_stop(struct dialler *dialler);

/* Starts again after a pause, which is the shortest if `afresh`, or else goes on growing. */
void dialler_resume(struct dialler *dialler, bool afresh);

/* No datagrams passed at this address, so further attempts begin with the one that follows it. */
void dialler_pass_over(struct dialler *dialler, const struct sockaddr_storage *address);

/* Whether a hello has been sent and not yet answered. */
bool dialler_awaits_answer(const struct dialler *dialler);
