/*
 * One task's way to one target: a lane for its history and one for its live changes, side by side,
 * and the keys that are held back from both. On the steward's thread.
 */
#pragma once

#include "controlplane/task/lane.h"
#include "controlplane/task/packing.h"
#include "controlplane/task/retry.h"

struct target {
    struct steward *steward;
    struct task *task;
    char *name;
    char *peer; /* NULL on this site */
    const char *store;
    uint64_t id;    /* names its bounds */
    uint64_t route; /* new with each filter: names its cursors and sets */
    struct bounds bounds;

    struct packer packer;
    struct lane lanes[LANES];
    char *reason;      /* why a lane last closed; NULL once both are open */
    bool refused;      /* that was the slave's word, and no outage */
    uint64_t refusals; /* how often */

    struct key_set parked;
    struct key_set held;
    struct key_set superseded;
    struct retry retry;
    struct stock *stock;    /* NULL outside a cluster */
    GHashTable *introduced; /* directories sent for a task that is only live */

    struct replica_report report;
    uint64_t first_copy_end; /* in the oplog; 0 until the store itself is whole */
    uint64_t offers;
    uint64_t queries;
    uint64_t done_keys;
    uint64_t done_bytes;
};

struct target *target_new(struct steward *steward, struct task *task, const char *name);
void target_free(void *data);
/* Drops its rows. Its bounds stay if another target takes them over. */
void target_forget(const struct target *target, bool keep_bounds);

uint64_t target_lane_route(const struct target *target, enum lane_kind kind);
enum lane_kind target_lane_for(const struct target *target, const struct record *record);
bool target_carries(const struct target *target, const char *key, const struct record *record);
/* Would the task carry it, if it were not only live? Never a tombstone. */
bool target_leaves_out_as_old(const struct target *target, const char *key,
                              const struct record *record);
/* May a record that a lane has taken be offered now? If not, it is held or parked. */
bool target_lets_go(struct target *target, const char *key, const struct record *record);

bool target_is_open(const struct target *target);
/* All up to here is settled in both lanes. */
uint64_t target_cursor(const struct target *target);
bool target_has_flight(const struct target *target, uint64_t number);

void target_open_soon(struct target *target);
/* Closes its lanes, and opens them again unless the task is paused. */
void target_reopen(struct target *target);
void target_confirm_deletes(struct target *target);
void target_observe(struct target *target, const char *key, const struct record *before,
                    const struct record *after);

void target_observe_amendment(struct target *target, const char *key, const struct record *before,
                              const struct record *after);

/* For its lanes. */
/* Has the first copy ended? */
bool target_is_whole(struct target *target);
/* The slave asks for a key. It gets only what the task would send anyway, or hears that it is gone.
 * Returns false if there is nothing to say. */
bool target_offer_again(struct target *target, const char *key);
void target_advance(struct target *target);
void target_note_open(struct target *target);
void target_note_closed(struct target *target, bool refused, const char *reason);
