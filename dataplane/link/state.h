/* What the files of the transport share. Nothing outside this folder includes it. */
#pragma once

#include "crypto/replay.h"
#include "dataplane/link/acks.h"
#include "dataplane/link/channels.h"
#include "dataplane/link/path_size.h"
#include "dataplane/link/roaming.h"
#include "dataplane/link/tuning.h"

enum plan {
    PLAN_NOTHING,
    PLAN_END,
    PLAN_FRAMES,
    PLAN_CHALLENGE,
    PLAN_SIZE_PROBE,
    PLAN_FRAGMENTS, /* after any frames */
};

struct connection {
    uint32_t local_id;
    uint32_t remote_id;
    struct sealer *sealer;
    struct opener *opener;
    struct chunk_pool *receive_pool;
    struct link_budgets *budgets;
    uint64_t now; /* the latest time given */

    bool confirmed;
    bool confirmation_reported;
    enum connection_end end;
    bool end_reported;
    bool end_unsent;
    char end_reason[WIRE_REASON_MAX + 1];

    enum plan plan;
    bool ping_due;
    uint64_t pinged_at;
    unsigned unanswered_pings;
    unsigned frames_in_flight; /* packets */
    uint64_t sweep_at;

    struct acks acks;
    struct recovery recovery;
    struct congestion congestion;
    struct path_size path;
    struct connection_statistics statistics;
    struct roaming roaming;
    struct channels channels;
    struct replay_window replay;
};

/* Only the first end counts. */
void connection_finish(struct connection *connection, enum connection_end end, const char *reason);
/* Ends it for what the peer did. */
void connection_fail(struct connection *connection, const char *violation);

void timers_run(struct connection *connection);
void timers_request_sweep(struct connection *connection);
/* How long the answer to a packet may take before it is overdue. */
uint64_t timers_answer_time(const struct connection *connection);
/* When an acknowledgement must go even with nothing to ride on, or NEVER. */
uint64_t timers_ack_time(const struct connection *connection);
