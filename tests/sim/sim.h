/*
 * Two ends of a real connection, with real keys, on a simulated network in virtual time.
 *
 *   flows -> end 0 --- paths[0] --> end 1 -> flows
 *                  <-- paths[1] ---
 *
 * Every byte, the order of messages, credit and memory are checked as it runs, and leaks as it
 * finishes. A connection that ends is made anew, and unfinished flows start again.
 */
#pragma once

#include "dataplane/link/connection.h"
#include "dataplane/link/tuning.h"
#include "tests/sim/sim_path.h"
#include "tests/sim/sim_tcp.h"

enum {
    SIM_FLOWS_MAX = 24
};
enum {
    SIM_ENDLESS = INT32_MAX
};

enum sim_sizes {
    SIM_FULL,  /* file content and a description */
    SIM_SMALL, /* up to 200 bytes */
    SIM_MIXED, /* any size, and often one at a boundary */
};

/* What one end does with a flow. */
struct sim_role {
    unsigned messages; /* to send */
    enum sim_sizes sizes;
    uint64_t send_interval;    /* between messages; 0 for as fast as the window allows */
    uint64_t consume_interval; /* likewise, for those it receives */
    uint64_t stuck_from;       /* consumes nothing from then on; 0 for never */
    uint64_t cancel_at;        /* 0 for never */
};

struct sim_flow_plan {
    unsigned opener; /* which end */
    enum stream_priority priority;
    uint64_t start;
    bool stays_open;
    struct sim_role roles[2]; /* by end */
};

struct sim_plan {
    uint64_t seed;
    struct sim_path_shape paths[2];
    size_t datagram_limit;
    size_t budget;
    size_t socket_bytes; /* what can wait for an end to wake; 0 for any amount */
    bool socket_is_secret;
    uint64_t wake_delay; /* from an arrival to the turn that reads it */
    uint64_t longest_stall;
    double stall_chance; /* after each turn */
    uint64_t packets_per_key;
    /* Content is neither carried nor checked. The program must stand in for the cipher. */
    bool hollow;
    enum sim_tcp_kind neighbour; /* shares paths[0] */
    uint64_t neighbour_start;
    unsigned flow_count;
    struct sim_flow_plan flows[SIM_FLOWS_MAX];
};

/* One end of a flow. */
struct sim_side {
    struct channel *channel;
    unsigned sent;
    unsigned received;
    unsigned consumed;
    uint64_t received_bytes;
    size_t backlog; /* sent and not released */
    size_t window;
    size_t unconsumed;
    uint64_t send_at;
    uint64_t consume_at;
    uint64_t last_sent_at;
    uint64_t worst_latency; /* of messages that arrived before the next was sent */
};

struct sim_flow {
    const struct sim_flow_plan *plan;
    struct sim_side sides[2];
    bool opened;
    bool finished;
};

struct sim_end {
    struct connection *connection;
    struct link_budgets budgets;
    struct chunk_pool *send_pool;
    struct chunk_pool *receive_pool;
    bool confirmed;
    enum connection_end end;
    uint64_t wake_at;
    uint64_t stalled_until;
    uint64_t bursts;
    uint64_t socket_drops;
};

struct sim {
    struct sim_plan plan;
    uint64_t chance;
    uint64_t now;
    struct sim_path paths[2];
    struct sim_end ends[2];
    struct sim_flow flows[SIM_FLOWS_MAX];
    struct sim_tcp neighbour;
    struct chunk *hollow_message; /* stands for every message of a hollow plan */
    unsigned reconnections;
    enum connection_end last_end;
};

/* One endless flow from end 0, and a queue of one bandwidth x delay. */
struct sim_plan sim_plan_for(double megabits, uint64_t round_trip);

struct sim *sim_start(const struct sim_plan *plan);
void sim_run_until(struct sim *sim, uint64_t time);
/* Fails the test unless every flow has finished by `time`. */
void sim_run_to_finish(struct sim *sim, uint64_t time);
struct connection_statistics sim_statistics(const struct sim *sim, unsigned end);
void sim_free(struct sim *sim);

/* Fails the test, with the seed and the time, unless `holds`. */
void sim_check(const struct sim *sim, bool holds, const char *what);

/* For sim.c: acts for the flows at one end, and returns when they next need a turn. */
uint64_t sim_flows_act(struct sim *sim, unsigned end);
void sim_flows_hear(struct sim *sim, unsigned end, const struct link_event *event);
