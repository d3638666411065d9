/* The end of a bench that asked for it: pings, then a flow each way. Control thread only. */
#pragma once

#include "controlplane/probe/attendant.h"

struct bench_order {
    const char *peer;
    unsigned seconds; /* in each direction; 1 to BENCH_SECONDS_MAX */
    bool sends;
    bool receives;
    /*
     * Runs once, later, with a result as docs/doctor.md describes it, which it takes; or with NULL
     * and one printable line. The bench is then gone.
     */
    void (*done)(void *context, json_t *result, const char *failure);
    void *context;
};

struct bench;

/* NULL if the peer is down, or this site has a bench already. */
struct bench *bench_start(const struct wiring *wiring, struct peers *peers,
                          struct attendant *attendant, const struct bench_order *order,
                          GError **error);

/* Ends it at both sites. `done` will not run. */
void bench_cancel(struct bench *bench);
