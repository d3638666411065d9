/* The tasks that send from one store, as their master. On the steward's thread. */
#pragma once

#include "controlplane/steward/state.h"
#include "controlplane/task/filter.h"

enum lane_kind {
    LANE_HISTORY,
    LANE_LIVE,
    LANES,
};

struct task {
    char *name;
    uint64_t id;
    uint64_t selection; /* a hash of what the filter was made from */
    struct filter *filter;
    unsigned worker_count;
    struct workers *workers[LANES];
    struct workers *packers[LANES]; /* which no read queues behind */
    enum compress_choice compress;
    enum task_scope only;
    uint64_t started_ns;
    bool deletes;
    bool is_held_by_operator;
    bool paused; /* for that, or for holding_obstacle() */
};

struct outflow {
    struct steward *steward;
    GPtrArray *tasks;
    GPtrArray *targets; /* of all tasks, in the order of the configuration */
    GPtrArray *lanes;   /* of all targets */
    struct share *share;
    GQueue handovers;
    GQueue barriers;
    struct timer barrier_timer;
};

struct outflow *outflow_new(struct steward *steward);
void outflow_configure(struct outflow *outflow, const struct config *config, size_t share_memory);
/* Ends every wait with `reason`, and every task. */
void outflow_stop(struct outflow *outflow, const char *reason);
void outflow_free(struct outflow *outflow);

/* Something that a target or a wait may have been held up by has changed. */
void outflow_wake(struct outflow *outflow);
/* The same, after pausing or resuming tasks as holding_obstacle() demands. */
void outflow_follow_holding(struct outflow *outflow);
void outflow_link_up(struct outflow *outflow, const char *peer);
void outflow_observe(struct outflow *outflow, const char *key, const struct record *before,
                     const struct record *after);

/* Could any task carry this key, or something beneath it? */
bool outflow_concerns(const struct outflow *outflow, const char *key);
/* Does any target? See target_leaves_out_as_old(). */
bool outflow_leaves_out_as_old(const struct outflow *outflow, const char *key,
                               const struct record *record);

void outflow_confirm_deletes(struct outflow *outflow, const char *task);

/* An operator has asked for a scan. */
void outflow_rescan(struct outflow *outflow);

/* Has the store itself been scanned, or filled, once? */
bool outflow_store_is_whole(const struct outflow *outflow);

/* Of the targets that there are, as to a record that is in the oplog. */
bool outflow_none_has_taken(const struct outflow *outflow, const struct record *record);
bool outflow_all_have_settled(const struct outflow *outflow, const struct record *record);

/* Is it a key that the task sends? */
bool task_concerns(const struct task *task, const char *key, const struct record *record);
/* And a kind of change that travels? */
bool task_selects(const struct task *task, const char *key, const struct record *record);

uint64_t outflow_hash_text(uint64_t hash, const char *text);
