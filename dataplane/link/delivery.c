#include "dataplane/link/delivery.h"

#include "dataplane/link/tuning.h"

#include <math.h>

struct delivery_mark delivery_sent(struct delivery *delivery, uint64_t now, size_t bytes)
{
    if (delivery->in_flight == 0)
        delivery->delivered_at = delivery->delivered_sent_at = now;
    delivery->in_flight += bytes;
    return (struct delivery_mark){
        .sent_at = now,
        .delivered = delivery->delivered,
        .delivered_at = delivery->delivered_at,
        .delivered_sent_at = delivery->delivered_sent_at,
        .in_flight = delivery->in_flight,
        .starved = delivery->delivered <= delivery->starved_until,
    };
}

void delivery_starved(struct delivery *delivery)
{
    delivery->starved_until = delivery->delivered + delivery->in_flight;
}

double delivery_sample(struct delivery *delivery, uint64_t now, const struct delivery_mark *mark,
                       uint64_t least_round_trip)
{
    delivery->delivered_at = now;
    delivery->delivered_sent_at = mark->sent_at;
    /* Acknowledgements that come in a clump cannot show more than the rate of sending. */
    uint64_t interval = greater(now - mark->delivered_at, mark->sent_at - mark->delivered_sent_at);
    if (interval < least_round_trip)
        return 0;
    double rate = (double)(delivery->delivered - mark->delivered) / (double)interval;
    delivery->peaks[delivery->period] = fmax(delivery->peaks[delivery->period], rate);
    delivery->bandwidth = fmax(delivery->bandwidth, rate);
    return rate;
}

void delivery_next_period(struct delivery *delivery, double rate)
{
    delivery->period = (delivery->period + 1) % DELIVERY_PERIODS;
    delivery->peaks[delivery->period] = rate;
    delivery_cap(delivery, INFINITY);
}

void delivery_cap(struct delivery *delivery, double rate)
{
    delivery->bandwidth = 0;
    for (unsigned i = 0; i < DELIVERY_PERIODS; i++) {
        delivery->peaks[i] = fmin(delivery->peaks[i], rate);
        delivery->bandwidth = fmax(delivery->bandwidth, delivery->peaks[i]);
    }
}
