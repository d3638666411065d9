/*
 * A member's place in its site: an entry in the ledger, which a thread of its own renews. Ranges
 * are held under a seat, and nobody takes them until that entry has been cleared or replaced. So
 * each renewal proves that they are all still held, and extends the term. Calls: any thread.
 */
#pragma once

#include "controlplane/cluster/hub.h"
#include "controlplane/store/lease.h"

struct seat;

struct standing {
    uint64_t seat; /* 0 while the member has none, or has not renewed it in time */
    /* It rises after each such gap, when all that was known of the site must be read again. */
    uint64_t spell;
    int64_t steady_ms; /* for how long no renewal has failed or been late */
};

static inline int64_t seat_clock_ms(void)
{
    return lease_clock_ns() / 1000000;
}

struct seat *seat_start(const struct hub *hub, struct lease_term *term, int64_t lease_ms);
/* Ends the term, and clears the entry if NATS can be reached. Blocks. */
void seat_leave(struct seat *seat);

struct standing seat_standing(struct seat *seat);
/* The term runs only in a spell that is approved: when the engine holds no more than it may. */
void seat_approve(struct seat *seat, uint64_t spell);
/* NULL while the term runs; else why not, for the caller to g_free(). */
char *seat_trouble(struct seat *seat);

/* Takes over an array of struct report. It goes with the next renewal, which is now if `urgent`. */
void seat_report(struct seat *seat, GArray *reports, bool urgent);
/* The control thread shows that it is alive. After six leases without that, renewals stop. */
void seat_pulse(struct seat *seat);
