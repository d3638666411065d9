/*
 * What the parts of a mirror share. Calls from the host and completions only take note of things.
 * At the end of a turn each part looks at where things stand, and does what has become possible.
 */
#pragma once

#include "controlplane/volume/mirror/blocks.h"
#include "controlplane/volume/mirror/callers.h"
#include "controlplane/volume/mirror/clients.h"
#include "controlplane/volume/mirror/durable.h"
#include "controlplane/volume/mirror/follower.h"
#include "controlplane/volume/mirror/io_queue.h"
#include "controlplane/volume/mirror/lag.h"
#include "controlplane/volume/mirror/orders.h"
#include "controlplane/volume/mirror/regions.h"

#include <inttypes.h>

enum {
    COPY_TEXT_MAX = 400,
    COPY_PATIENCE_US = 30 * 1000 * 1000, /* with another copy that owes an answer */
};

struct mirror {
    struct mirror_host host;
    struct mirror_options options;
    struct disk *disk;
    struct volume_geometry geometry;

    struct copy_state state;  /* as it is to be stored */
    struct copy_state stored; /* as a crash would leave it */
    uint64_t sequence;        /* of the last write that was numbered or received */

    bool has_started;  /* what an unclean stop left has been put right */
    bool is_withdrawn; /* it takes no new request or primary: its role changes, or has */
    bool is_closing;
    int error; /* its disk's; nothing is written after one */
    char failure[COPY_TEXT_MAX];

    bool is_stirred; /* a part has done something that another may have waited for */
    unsigned operations_out;
    int64_t now; /* since the first tick */
    int64_t first_tick;
    bool has_ticked;
    bool announced_served;
    uint64_t announced_size;
    char *status_text;
    struct {
        uint32_t length;
        uint64_t checksum;
    } zeros; /* the last run of them that was written */

    struct regions regions;
    struct io_queue io;
    struct durable durable;
    struct orders orders;
    struct callers callers;
    struct follower follower;

    struct clients clients;
    struct write_history history;
    unsigned target_count;
    struct mirror_target *targets[MIRROR_TARGETS_MAX];
    uint64_t checkpoint;
    uint64_t epoch_change; /* no replica hears of an epoch before it is stored */
};

bool copy_is_served(const struct mirror *mirror);
/* Why it is not active or not served, or NULL. Valid until the next call. */
const char *copy_hindrance(const struct mirror *mirror);

uint64_t copy_random(struct mirror *mirror); /* never 0 */
void copy_tell(struct mirror *mirror, bool is_trouble, const char *format, ...) G_GNUC_PRINTF(3, 4);

void copy_begin_operation(struct mirror *mirror, struct disk_operation *operation);
/* Once for each completion. False if the copy has failed, now or earlier. */
bool copy_end_operation(struct mirror *mirror, const struct disk_operation *operation, int error);

/* Begins an epoch after write `after`. With the count of the last one, it keeps that one's id. */
void copy_begin_epoch(struct mirror *mirror, uint64_t count, uint64_t after, uint64_t unknown_from);
/* A primary takes on a larger size, which its image has. */
void copy_enlarge(struct mirror *mirror, uint64_t size);
/* It has heard of a primary with a newer epoch. */
void copy_learn_newer(struct mirror *mirror, const struct epochs *newer);
