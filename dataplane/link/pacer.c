/* Lets bursts go, as the window and the pace allow. congestion.c learns what those should be. */
#include "dataplane/link/path_model.h"

enum {
    LEAST_DATAGRAMS = 4,
};

/* A sender that wakes late may make up so much, or as much as the recent hold-ups. */
static const uint64_t PACER_SLACK = 2 * MILLISECOND;
static const uint64_t PACER_SLACK_MAX = 16 * MILLISECOND;

static const double STARTUP_GAIN = 2.885;
static const double LINGERING_GAIN = 0.6;

static double pacing_rate(const struct congestion *congestion)
{
    double delay = (double)congestion->least_round_trip;
    double bandwidth = sending_rate(congestion);
    if (congestion->mode == CONGESTION_STARTUP)
        return STARTUP_GAIN / 2 * growth(congestion) * fmax(bandwidth, INITIAL_WINDOW / delay);
    bandwidth = fmax(bandwidth, LEAST_DATAGRAMS * WIRE_DATAGRAM_MIN / delay / STARTUP_GAIN);
    if (congestion->mode == CONGESTION_DRAIN)
        return bandwidth / 2;
    if (congestion->phase == PHASE_UP)
        return bandwidth * probe_gain(congestion);
    if (congestion->phase != PHASE_DOWN)
        return bandwidth;
    /* A queue that outlasts a round trip of this shows that jitter has inflated the bandwidth. */
    bool lingers = congestion->tokens_at > congestion->phase_start + congestion->least_round_trip;
    return bandwidth * (lingers ? LINGERING_GAIN : 2 - PROBE_GAIN);
}

static size_t window_room(const struct congestion *congestion)
{
    size_t window = greater(congestion->window, LEAST_DATAGRAMS * congestion->datagram_size);
    return excess(window, congestion->delivery.in_flight);
}

bool congestion_is_window_full(const struct congestion *congestion)
{
    return window_room(congestion) < burst_bytes(congestion);
}

static void earn_tokens(struct congestion *congestion, uint64_t now)
{
    double rate = pacing_rate(congestion);
    uint64_t slack = greater(PACER_SLACK, lesser(congestion->hold_up, PACER_SLACK_MAX));
    double most = (double)burst_bytes(congestion) + rate * (double)slack;
    congestion->tokens =
        fmin(most, congestion->tokens + rate * (double)(now - congestion->tokens_at));
    congestion->tokens_at = now;
}

unsigned congestion_allowance(struct congestion *congestion, uint64_t now)
{
    size_t bytes = window_room(congestion);
    if (!is_short(congestion)) {
        earn_tokens(congestion, now);
        bytes = lesser(bytes, (size_t)fmax(congestion->tokens, 0));
    }
    if (bytes < burst_bytes(congestion))
        return 0;
    return lesser(lesser(bytes, BURST_BYTES) / congestion->datagram_size, BURST_DATAGRAMS);
}

uint64_t congestion_release_time(const struct congestion *congestion)
{
    if (congestion_is_window_full(congestion))
        return NEVER;
    if (is_short(congestion))
        return 0;
    double missing = fmax((double)burst_bytes(congestion) - congestion->tokens, 0);
    return congestion->tokens_at + (uint64_t)(missing / pacing_rate(congestion)) + MICROSECOND;
}

struct delivery_mark congestion_sent(struct congestion *congestion, uint64_t now, size_t bytes)
{
    congestion->tokens = fmax(congestion->tokens - (double)bytes, 0);
    return delivery_sent(&congestion->delivery, now, bytes);
}
