#include "dataplane/link/throttle.h"

#include "dataplane/link/tuning.h"

#include <math.h>

static const uint64_t THROTTLE_BURST_TIME = 2 * MILLISECOND;
/* A sender that wakes late may make up so much. */
static const uint64_t THROTTLE_SLACK = 20 * MILLISECOND;

static double bytes_a_nanosecond(const struct throttle *throttle)
{
    return (double)throttle->rate / (double)SECOND;
}

size_t throttle_bytes_in(const struct throttle *throttle, uint64_t time)
{
    return (size_t)(bytes_a_nanosecond(throttle) * (double)time);
}

static double burst_of(const struct throttle *throttle)
{
    size_t bytes = throttle_bytes_in(throttle, THROTTLE_BURST_TIME);
    return (double)greater(lesser(bytes, BURST_BYTES), THROTTLE_BURST_MIN);
}

static void book(struct throttle *throttle)
{
    throttle->booked = burst_of(throttle) - throttle->tokens;
    uint64_t time = (uint64_t)ceil(throttle->booked / bytes_a_nanosecond(throttle));
    uint64_t earliest = excess(throttle->tokens_at, THROTTLE_SLACK);
    uint64_t until = throttle->clock->booked_until;
    do
        throttle->booked_for = greater(until, earliest) + time;
    while (!atomic_compare_exchange_weak(&throttle->clock->booked_until, &until,
                                         throttle->booked_for));
}

/* Takes a booking that is due, and books again while the tokens fall short. */
static void follow_clock(struct throttle *throttle)
{
    while (throttle->is_shut ? throttle->booked_for <= throttle->tokens_at
                             : throttle->tokens < THROTTLE_BURST_MIN) {
        if (throttle->is_shut)
            throttle->tokens = round(throttle->tokens + throttle->booked);
        else
            book(throttle);
        throttle->is_shut = !throttle->is_shut;
    }
}

void throttle_advance(struct throttle *throttle, uint64_t now)
{
    if (throttle->rate == 0)
        return;
    if (throttle->clock != NULL) {
        throttle->tokens_at = greater(now, throttle->tokens_at);
        follow_clock(throttle);
        return;
    }
    double burst = burst_of(throttle);
    double earned = bytes_a_nanosecond(throttle) * (double)excess(now, throttle->tokens_at);
    throttle->tokens = fmin(throttle->tokens + earned,
                            burst + (double)throttle_bytes_in(throttle, THROTTLE_SLACK));
    throttle->tokens_at = greater(now, throttle->tokens_at);
    if (throttle->tokens >= burst)
        throttle->is_shut = false;
}

void throttle_set_rate(struct throttle *throttle, uint64_t now, uint64_t rate)
{
    throttle_advance(throttle, now);
    if (throttle->rate == 0 || rate == 0)
        *throttle = (struct throttle){
            .tokens = THROTTLE_BURST_MIN, .tokens_at = now, .clock = throttle->clock};
    /* What was booked at another rate is void. */
    if (throttle->clock != NULL && rate != throttle->rate) {
        throttle->is_shut = false;
        if (atomic_exchange(&throttle->clock->rate, rate) != rate)
            throttle->clock->booked_until = now;
    }
    throttle->rate = rate;
    throttle_advance(throttle, now);
}

size_t throttle_allowance(struct throttle *throttle, uint64_t now)
{
    if (throttle->rate == 0)
        return SIZE_MAX;
    throttle_advance(throttle, now);
    return (size_t)fmax(throttle->tokens, 0);
}

void throttle_spend(struct throttle *throttle, size_t bytes)
{
    if (throttle->rate == 0)
        return;
    throttle->tokens -= (double)bytes;
    if (throttle->clock != NULL)
        follow_clock(throttle);
    else if (throttle->tokens < THROTTLE_BURST_MIN)
        throttle->is_shut = true;
}

uint64_t throttle_opening_time(const struct throttle *throttle)
{
    if (!throttle->is_shut)
        return NEVER;
    if (throttle->clock != NULL)
        return throttle->booked_for;
    double missing = fmax(burst_of(throttle) - throttle->tokens, 0);
    return throttle->tokens_at + (uint64_t)(missing / bytes_a_nanosecond(throttle)) + MICROSECOND;
}
