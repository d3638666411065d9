/* Units, and the numbers that are a matter of speed alone: two ends need not agree on them. */
#pragma once

#include "dataplane/chunk.h"

#include <stdint.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX

enum {
    /* A busy channel's windows on a short path: enough to ride out a stall, yet within cache. */
    RECEIVE_WINDOW_FLOOR = 32 * CHUNK_CAPACITY,
    SEND_WINDOW_FLOOR = 24 * CHUNK_CAPACITY,
    /* Windows on a long path, in round trips: one to arrive, four to mend losses, one to grow. */
    WINDOW_ROUND_TRIPS = 6,

    /* What one send with segmentation offload can hold. */
    BURST_BYTES = 65000,
    BURST_DATAGRAMS = 64,
    /* So much received is acknowledged without delay: a burst, whatever its datagrams' size. */
    ACK_EVERY_BYTES = 56000,

    /* What a channel sends before the next of its priority has a turn. */
    TURN_BYTES = 64 * 1024,
    /* History gets one turn after so many of live, or a busy source would never finish it. */
    LIVE_TURNS_PER_HISTORY_TURN = 16,
};

static inline uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t greater(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* By how much `a` is above `b`, or 0. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}
