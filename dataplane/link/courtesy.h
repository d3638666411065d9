/*
 * Leaves room for a neighbour that backs off on loss, as CUBIC does, and so would otherwise starve.
 *
 * Such a neighbour fills the queue slowly, so its sign is a rare loss in a standing queue. That
 * limits the window, which then regrows as CUBIC's does. Losses that come often are chance or a
 * neighbour that ignores them, and giving way to those would help nobody.
 *
 * A newcomer that meets a loss while it is still small takes a minute to recover. So a link that
 * had the path to itself keeps the queue short until it has given up about half.
 */
#pragma once

#include "dataplane/link/delivery.h"

/* Zeroed sets no limit. */
struct courtesy {
    uint32_t lossy_rounds; /* a bit for each, from the present one back */
    unsigned rounds_without_queue;
    unsigned queued_rounds; /* in a row */
    unsigned calm_rounds;
    double sole_bandwidth; /* what it had when it seemed alone; 0 once half of that is gone */
    uint64_t yielded_at;
    double plateau; /* bytes at which the curve levels off; 0 for no limit */
    double seconds_to_plateau;
    double line; /* grows by a packet each round, which beats the curve for a small window */
};

void courtesy_lost(struct courtesy *courtesy, uint64_t now, const struct delivery_mark *mark,
                   bool queue_stands);
/* A few rounds without any queue show that the room is not being used, and lift the limit. */
void courtesy_end_round(struct courtesy *courtesy, bool any_queue);

/* For each round of a link that has started. */
void courtesy_watch_share(struct courtesy *courtesy, double bandwidth, bool queue_stands);
/* Whether it should keep the queue short. */
bool courtesy_makes_room(const struct courtesy *courtesy);

/* Forgets the losses so far, so that the next is given way to. */
void courtesy_resume(struct courtesy *courtesy);

/* Whether losses come too often to give way. */
bool courtesy_is_wasted(const struct courtesy *courtesy);
/* The most that may be in flight, or SIZE_MAX. */
size_t courtesy_limit(const struct courtesy *courtesy, uint64_t now);
