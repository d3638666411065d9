/*
 * Leaves room for a neighbour that backs off on loss, as CUBIC does, and so would otherwise starve.
 *
 * Such a neighbour fills the queue slowly, so its sign is a rare loss in a standing queue. That
 * limits the window, which then regrows on CUBIC's curve. Losses that come often are chance or a
 * neighbour that ignores them, and giving way to those would help nobody.
 */
#pragma once

#include "dataplane/link/delivery.h"

/* Zeroed sets no limit. */
struct courtesy {
    uint32_t lossy_rounds; /* a bit for each, from the present one back */
    unsigned rounds_without_queue;
    uint64_t yielded_at;
    double plateau; /* bytes at which the curve levels off; 0 for no limit */
    double seconds_to_plateau;
};

void courtesy_lost(struct courtesy *courtesy, uint64_t now, const struct delivery_mark *mark,
                   bool queue_stands);
/* A few rounds without any queue show that the room is not being used, and lift the limit. */
void courtesy_end_round(struct courtesy *courtesy, bool any_queue);

/* Whether losses come too often to give way. */
bool courtesy_is_wasted(const struct courtesy *courtesy);
/* The most that may be in flight, or SIZE_MAX. */
size_t courtesy_limit(const struct courtesy *courtesy, uint64_t now);
