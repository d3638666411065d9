/* The course of one request in a lane. These run on the lane's thread, and may end the request. */
#pragma once

#include "controlplane/store/s3/lane.h"
#include "controlplane/store/s3/pace.h"
#include "controlplane/store/s3/sockets.h"
#include "controlplane/store/s3/transfer.h"

/* Each has a queue of its own, so that none waits behind another. */
enum traffic {
    TRAFFIC_ENDLESS,
    TRAFFIC_SMALL,
    TRAFFIC_UPLOAD,
    TRAFFIC_COUNT
};

/* The lane's, but for `mail` and `is_cancelled`, which the lock guards. */
struct s3_attempt {
    struct s3_request *request;
    struct lane *lane;
    struct s3_batch *batch;    /* or NULL */
    struct transfer *transfer; /* while it runs */
    GQueue *queue;             /* that `place` is in; NULL until the lane has seen it */
    GList place;
    GList mail; /* its `data` is set while it is in the lane's mail */
    struct tries tries;
    int64_t due_at;
    enum traffic traffic;
    bool is_counted; /* toward the limit for its kind */
    bool is_cancelled;
    bool asks_why;
    bool has_signed_otherwise;
};

struct lane {
    struct lane_commons *commons;
    GThread *thread;
    GQueue mail; /* under the lock, as are the next two */
    bool is_rung;
    bool is_stopping;

    bool has_given_up; /* the grace after an interruption is over */
    bool signs_blanks;
    struct sockets sockets;
    struct s3_signer *signer;
    struct pace pace;
    GQueue waiting[TRAFFIC_COUNT];
    GQueue running;
    GQueue resting; /* in the order in which they are due */
    GQueue spares;  /* of struct transfer */
    unsigned counted[TRAFFIC_COUNT];
    int64_t now;
    int64_t ticked_at;
    int64_t used_at;
    int64_t quiet_until;
};

/* Puts it after `before`, or first; or with no queue, nowhere. */
void attempt_move(struct s3_attempt *attempt, GQueue *queue, GList *before);
void attempt_count(struct s3_attempt *attempt, bool is_counted);

void attempt_begin(struct s3_attempt *attempt);
void attempt_resume(struct s3_attempt *attempt);
/* Its transfer is over: it ends, or rests until the next. */
void attempt_conclude(struct s3_attempt *attempt, enum outcome outcome);
void attempt_cancel(struct s3_attempt *attempt);

/* At each tick: for one that runs, and after an interruption for all. */
void attempt_watch(struct s3_attempt *attempt);
void attempt_hurry(struct s3_attempt *attempt);
