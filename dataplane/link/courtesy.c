#include "dataplane/link/courtesy.h"

#include "dataplane/link/tuning.h"

#include <math.h>

enum {
    FREQUENT_LOSSY_ROUNDS = 7, /* of 32 */
    ROUNDS_TO_LIFT = 4,
};

/*
 * RFC 9438's beta; its plateau under fast convergence, always, since a paced flow misses some of
 * the overflows that its neighbour meets; and its C, in bytes a second cubed.
 */
static const double KEPT = 0.7;
static const double PLATEAU = 0.85;
static const double GROWTH = 0.4 * 1448;

bool courtesy_is_wasted(const struct courtesy *courtesy)
{
    return __builtin_popcount(courtesy->lossy_rounds) >= FREQUENT_LOSSY_ROUNDS;
}

void courtesy_lost(struct courtesy *courtesy, uint64_t now, const struct delivery_mark *mark,
                   bool queue_stands)
{
    courtesy->lossy_rounds |= 1;
    if (!queue_stands || mark->starved || mark->sent_at < courtesy->yielded_at ||
        courtesy_is_wasted(courtesy))
        return;
    courtesy->yielded_at = now;
    courtesy->plateau = PLATEAU * (double)mark->in_flight;
    courtesy->seconds_to_plateau = cbrt((PLATEAU - KEPT) * (double)mark->in_flight / GROWTH);
}

void courtesy_end_round(struct courtesy *courtesy, bool any_queue)
{
    courtesy->rounds_without_queue = any_queue ? 0 : courtesy->rounds_without_queue + 1;
    if (courtesy->rounds_without_queue >= ROUNDS_TO_LIFT || courtesy_is_wasted(courtesy))
        courtesy->plateau = 0;
    courtesy->lossy_rounds <<= 1;
}

size_t courtesy_limit(const struct courtesy *courtesy, uint64_t now)
{
    if (courtesy->plateau == 0)
        return SIZE_MAX;
    double seconds = (double)(now - courtesy->yielded_at) / SECOND - courtesy->seconds_to_plateau;
    return (size_t)fmin(courtesy->plateau + GROWTH * seconds * seconds * seconds, 0x1p62);
}
