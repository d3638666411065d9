/*
 * An endless TCP flow that shares a path's bottleneck: CUBIC after RFC 9438, or BBR after version
 * 00 of draft-cardwell-iccrg-bbr-congestion-control. Each packet is acknowledged, a loss is known
 * as soon as a later packet could show it, and neither end's buffer limits the flow.
 */
#pragma once

#include "dataplane/fifo.h"
#include "tests/sim/sim_path.h"

enum sim_tcp_kind {
    SIM_NO_TCP,
    SIM_CUBIC,
    SIM_BBR,
};

enum {
    SIM_TCP_PAYLOAD = 1448,
    SIM_BBR_FILTER_ROUNDS = 10,
};

/* Windows are in packets, and rates in packets a nanosecond. */
struct sim_cubic {
    double threshold;
    double plateau; /* W_max */
    double before_cut;
    double reno_window;
    double seconds_to_plateau; /* K */
    uint64_t cut_at;
    uint64_t least_round_trip;
    bool met_queue;
};

struct sim_bbr {
    enum {
        SIM_BBR_STARTUP,
        SIM_BBR_DRAIN,
        SIM_BBR_PROBE_BANDWIDTH,
        SIM_BBR_PROBE_DELAY,
    } state;
    double peaks[SIM_BBR_FILTER_ROUNDS];
    double bandwidth;
    uint64_t rounds;
    uint64_t round_end;
    double full_bandwidth;
    unsigned flat_rounds;
    unsigned phase;
    uint64_t phase_start;
    bool lost_in_phase;
    uint64_t delay;
    uint64_t delay_seen_at;
    uint64_t probe_ends_at;
    double window_before_probe;
};

struct sim_tcp {
    enum sim_tcp_kind kind;
    uint64_t chance;
    struct fifo in_flight;
    uint64_t now;
    uint64_t send_at;
    double window;
    double pace;        /* 0 for none */
    uint64_t delivered; /* packets */
    uint64_t delivered_at;
    uint64_t delivered_sent_at;
    struct sim_cubic cubic;
    struct sim_bbr bbr;
};

void sim_tcp_init(struct sim_tcp *tcp, enum sim_tcp_kind kind, uint64_t start, uint64_t seed);
void sim_tcp_clear(struct sim_tcp *tcp);
/* Does all that is due by `time`. Call it before anything else enters the path at that time. */
void sim_tcp_run(struct sim_tcp *tcp, struct sim_path *path, uint64_t return_delay, uint64_t time);
