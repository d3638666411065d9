/*
 * The work queue, with a job for each range. A member keeps the jobs in its hand in progress, and
 * JetStream delivers any other again. A job gives no right to its range: the map does. One thread.
 */
#pragma once

#include "controlplane/cluster/hub.h"
#include "controlplane/cluster/leases/range_map.h"

struct job {
    uint64_t store;
    uint64_t range;
    uint64_t sequence; /* in the queue; it tells a doubled job from one that has come again */
    char *ticket;      /* the subject that acknowledges it, for whoever knows it */
};

struct jobs;

struct jobs *jobs_new(const struct hub *hub, int64_t lease_ms);
/* Gives back the jobs in hand, to be delivered again at once. */
void jobs_free(struct jobs *jobs);

/* Forgets the jobs in hand, whose queue may be no more. */
void jobs_forget(struct jobs *jobs);

/* These two block. The first makes what is missing of the queue; no job comes until then. */
bool jobs_open(struct jobs *jobs, GError **error);
/* Of several for one range and epoch within a lease, the queue keeps one. */
bool jobs_add(struct jobs *jobs, uint64_t store, const struct range *range, GError **error);

/* Takes in what has come, asks for one more, and keeps all in progress. True if any has come. */
bool jobs_tend(struct jobs *jobs);

bool jobs_have(const struct jobs *jobs, uint64_t store, uint64_t range);
/* A new list of the struct job in hand. Each is valid until it is finished or passed. */
GList *jobs_in_hand(const struct jobs *jobs);
/* Its range is no more. */
void jobs_finish(struct jobs *jobs, struct job *job);
/* To another member. If it is lost on the way, it is delivered again. */
void jobs_pass(struct jobs *jobs, struct job *job, uint64_t member);
