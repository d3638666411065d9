/* What congestion.c and pacer.c both derive from the measurements. For those two alone. */
#pragma once

#include "dataplane/link/congestion.h"
#include "dataplane/link/tuning.h"
#include "dataplane/link/wire.h"

#include <math.h>

enum {
    INITIAL_WINDOW = 32 * WIRE_DATAGRAM_MIN,
    /* Below this a start grows fourfold, since overshooting loses little. */
    EARLY_WINDOW = 1 << 20,
    SMALL_PATH_BYTES = 96000,

    CYCLE_PHASES = 8,
    PHASE_UP = 0,
    PHASE_DOWN = 1,
    PHASE_JUDGE = 2, /* by its end, the acknowledgements of PHASE_UP are in */
};

static const uint64_t SHORT_PATH = 2 * MILLISECOND;
static const uint64_t BURST_TIME = MILLISECOND;
static const double PROBE_GAIN = 1.25;
static const double SMALL_PATH_BONUS = 0.4;
static const double LOSS_MADE_UP = 0.75;

static inline bool is_short(const struct congestion *congestion)
{
    return congestion->least_round_trip < SHORT_PATH;
}

/* Makes up for packets lost after the bottleneck. Not for all, or a policer's losses would grow. */
static inline double sending_rate(const struct congestion *congestion)
{
    return congestion->delivery.bandwidth * (1 + LOSS_MADE_UP * congestion->losses.chance);
}

static inline size_t bytes_in(const struct congestion *congestion, uint64_t time)
{
    return (size_t)(sending_rate(congestion) * (double)time);
}

/* By how many times the window may grow in a round. */
static inline unsigned growth(const struct congestion *congestion)
{
    uint64_t least = congestion->least_round_trip;
    bool is_early = congestion->mode == CONGESTION_STARTUP && !is_short(congestion) &&
                    congestion->window < EARLY_WINDOW &&
                    congestion->latest_round_trip < least + least / 8;
    return is_early ? 4 : 2;
}

/* Links that share a queue probe in step, so only a bonus for the smaller evens their shares. */
static inline double probe_gain(const struct congestion *congestion)
{
    if (!congestion->probes_in_company)
        return PROBE_GAIN;
    double smallness =
        SMALL_PATH_BYTES / (double)(SMALL_PATH_BYTES + congestion_path_bytes(congestion));
    return PROBE_GAIN + SMALL_PATH_BONUS * sqrt(smallness);
}

/* The least that is worth a system call, in bytes of whole datagrams. */
static inline size_t burst_bytes(const struct congestion *congestion)
{
    size_t bytes = lesser(BURST_BYTES, congestion->window / 2);
    if (!is_short(congestion))
        bytes = lesser(bytes, bytes_in(congestion, BURST_TIME));
    return greater(bytes - bytes % congestion->datagram_size, congestion->datagram_size);
}
