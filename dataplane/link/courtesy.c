#include "dataplane/link/courtesy.h"

#include "dataplane/link/tuning.h"

#include <math.h>

enum {
    FREQUENT_LOSSY_ROUNDS = 7, /* of 32 */
    ROUNDS_TO_LIFT = 4,
    /* A lone link empties the queue in each cycle of probing. */
    QUEUED_ROUNDS_ALONE = 10,
    CALM_ROUNDS_ALONE = 12,
    SEGMENT = 1448,
    /* A smaller window would meet too few losses to notice that they are frequent. */
    LIMIT_MIN = 16 * SEGMENT,
};

/*
 * RFC 9438's beta; its plateau under fast convergence, always, since a paced flow misses some of
 * the overflows that its neighbour meets; and its C, in bytes a second cubed.
 */
static const double KEPT = 0.7;
static const double PLATEAU = 0.85;
static const double GROWTH = 0.4 * SEGMENT;
static const double ABOUT_HALF = 0.55;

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
    double window = (double)mark->in_flight;
    courtesy->yielded_at = now;
    courtesy->sole_bandwidth = 0;
    courtesy->line = fmax(KEPT * window, LIMIT_MIN);
    courtesy->plateau = PLATEAU * window;
    courtesy->seconds_to_plateau = cbrt((PLATEAU - KEPT) * window / GROWTH);
}

void courtesy_end_round(struct courtesy *courtesy, bool any_queue)
{
    courtesy->rounds_without_queue = any_queue ? 0 : courtesy->rounds_without_queue + 1;
    if (courtesy->rounds_without_queue >= ROUNDS_TO_LIFT || courtesy_is_wasted(courtesy))
        courtesy->plateau = 0;
    courtesy->lossy_rounds <<= 1;
    courtesy->line += SEGMENT;
}

void courtesy_watch_share(struct courtesy *courtesy, double bandwidth, bool queue_stands)
{
    courtesy->queued_rounds = queue_stands ? courtesy->queued_rounds + 1 : 0;
    bool calm = courtesy->queued_rounds < QUEUED_ROUNDS_ALONE && courtesy->plateau == 0;
    courtesy->calm_rounds = calm ? courtesy->calm_rounds + 1 : 0;
    if (courtesy->calm_rounds >= CALM_ROUNDS_ALONE)
        courtesy->sole_bandwidth = fmax(courtesy->sole_bandwidth, bandwidth);
    if (bandwidth < ABOUT_HALF * courtesy->sole_bandwidth)
        courtesy->sole_bandwidth = 0;
}

bool courtesy_makes_room(const struct courtesy *courtesy)
{
    return courtesy->sole_bandwidth > 0 && !courtesy_is_wasted(courtesy);
}

void courtesy_resume(struct courtesy *courtesy)
{
    courtesy->lossy_rounds = 0;
}

size_t courtesy_limit(const struct courtesy *courtesy, uint64_t now)
{
    if (courtesy->plateau == 0)
        return SIZE_MAX;
    double seconds = (double)(now - courtesy->yielded_at) / SECOND - courtesy->seconds_to_plateau;
    double curve = courtesy->plateau + GROWTH * seconds * seconds * seconds;
    return (size_t)fmin(fmax(curve, courtesy->line), 0x1p62);
}
