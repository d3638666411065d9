/*
 * Makes things durable, each kind in batches. A flush syncs the image alone: the active regions
 * cover for the records. A settling syncs both, and then advances the watermark.
 */
#pragma once

#include "controlplane/volume/mirror/copy_state.h"

struct durable_operation {
    struct disk_operation operation;
    struct mirror *mirror;
    bool is_out;
};

/* How far the image had come at some moment. */
struct image_point {
    uint64_t applied;     /* every write up to this one is in the image */
    bool is_whole;        /* no repair is missing */
    uint64_t compared_to; /* otherwise: the records describe the blocks before this one */
};

struct durable {
    struct image_point now;
    bool is_dirty; /* there is something to settle */
    int64_t changed_at;
    int64_t settled_at;

    struct durable_operation image_sync;
    uint64_t flush_wanted;
    uint64_t flushing;
    uint64_t flushed;

    struct durable_operation records_sync;
    struct image_point settling;
    unsigned syncs_to_settle;
    uint64_t settlings_wanted;
    uint64_t settlings_begun;
    uint64_t settled;
    uint64_t settlings_storing;
    uint64_t settlings_stored;

    struct durable_operation save;
    uint64_t changes;
    uint64_t changes_storing;
    uint64_t changes_stored;
    struct copy_state storing;
    uint8_t encoded[DISK_STATE_MAX];

    struct durable_operation growth;
    int growth_error;
};

/* Call it with any change to the state that has to be stored. Returns a number for that change. */
uint64_t durable_change_state(struct mirror *mirror);
bool durable_is_stored(const struct mirror *mirror, uint64_t change);

/* The image or a record has changed. */
void durable_note_change(struct mirror *mirror);
/* Asks that `flushed` reach a write that has been applied. */
void durable_flush(struct mirror *mirror, uint64_t sequence);
/* Asks for a settling of all that has been applied, and returns a number for it. */
uint64_t durable_settle(struct mirror *mirror);
bool durable_has_settled(const struct mirror *mirror, uint64_t settling);

/* These two are called again in later turns, until they are done. */

/* True once nothing is queued or out, all is durable, and no region is active. */
bool durable_come_to_rest(struct mirror *mirror);
/* 0 once the image has that size at least, -EINPROGRESS until then, or why it cannot. */
int durable_grow(struct mirror *mirror, uint64_t size);

void durable_end_turn(struct mirror *mirror);
void durable_tick(struct mirror *mirror);
