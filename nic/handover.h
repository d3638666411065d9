/* Passes frames from the cores that a device gave them to, to the one core that they are for. */
#pragma once

#include "nic/driver.h"

#include <stdatomic.h>

enum {
    HANDOVER_FRAMES = 1024
};

struct rte_mbuf;

/* One core's inbound ring. Starts zeroed. */
struct handover {
    struct rte_ring *ring;
    int doorbell;
    unsigned watched_at; /* the doorbell's place in the sleep */
    atomic_bool asleep;
    _Atomic uint64_t overflows;
    char apart[64]; /* from the next core's, in the cache */
};

int handover_open(struct handover *handover);
/* Frames that are still in the ring go with their pool. */
void handover_close(struct handover *handover);

/* For any core. Frees and counts the frames that find no room. */
void handover_give(struct handover *handover, struct rte_mbuf **frames, unsigned count);

/* These are for the ring's own core. */
unsigned handover_take(struct handover *handover, struct rte_mbuf **frames, unsigned capacity);
void handover_before_sleep(struct handover *handover, struct port_sleep *sleep);
void handover_after_sleep(struct handover *handover, const struct port_sleep *sleep);
