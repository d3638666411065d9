/* A thread that carries a client's requests from their queue to their end. */
#pragma once

#include "controlplane/store/s3/client.h"
#include "controlplane/store/s3/credentials.h"
#include "controlplane/store/s3/endpoint.h"
#include "controlplane/store/s3/term.h"

/* What a client's lanes share. It outlives them. */
struct lane_commons {
    GMutex lock; /* guards each request's `attempt`, and each lane's mail */
    struct endpoint *endpoint;
    struct keyring *keyring;
    struct write_term term;
    unsigned lane_count;
    unsigned connections_max;    /* of each lane */
    _Atomic int64_t gives_up_at; /* 0 until the client is interrupted */
};

/* Requests that one thread waits for. Under the lock. */
struct s3_batch {
    GCond ended;
    size_t left;
};

struct lane;

/* NULL, with errno, if there are no files or threads left. */
struct lane *lane_start(struct lane_commons *commons);
/* Its requests must have ended. */
void lane_stop(struct lane *lane);

/* For these, hold the lock. */
void lane_submit(struct lane *lane, struct s3_request *request, struct s3_batch *batch);
void lane_nudge(struct s3_attempt *attempt, bool cancels);
void lane_ring(struct lane *lane);
