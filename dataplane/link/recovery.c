#include "dataplane/link/recovery.h"

#include "dataplane/link/tuning.h"

#include <errno.h>

enum {
    FLIGHT_PACKETS = 64,
    PACKET_THRESHOLD = 3,
    PATIENCE_EIGHTHS_MAX = 16,
    LOSSES_REMEMBERED = 256,
};

_Static_assert((int)BURST_DATAGRAMS <= FLIGHT_PACKETS, "a burst must fit a flight's bits");

static const uint64_t PATIENCE_UNIT_MIN = 500 * MICROSECOND;
/* The thresholds return to their first values once reordering has not been seen for so long. */
static const uint64_t REORDERING_MEMORY = 30 * SECOND;

static void reset_thresholds(struct recovery *recovery)
{
    recovery->packet_threshold = PACKET_THRESHOLD;
    recovery->patience_eighths = 1;
}

void recovery_init(struct recovery *recovery, struct congestion *congestion, fate_fn *settle,
                   void *context)
{
    *recovery = (struct recovery){
        .flights = {.item_size = sizeof(struct flight)},
        .congestion = congestion,
        .settle = settle,
        .context = context,
        .loss_time = NEVER,
    };
    reset_thresholds(recovery);
}

void recovery_clear(struct recovery *recovery)
{
    fifo_clear(&recovery->flights);
    ranges_clear(&recovery->recently_lost);
}

static uint64_t low_bits(uint64_t count)
{
    return count >= FLIGHT_PACKETS ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

/* The flight's packets with numbers below `number`. */
static uint64_t bits_below(const struct flight *flight, uint64_t number)
{
    return low_bits(excess(number, flight->first));
}

static size_t overhead_of(const struct flight *flight)
{
    return flight->kind == FLIGHT_FRAGMENTS ? WIRE_FRAGMENT_OVERHEAD : WIRE_FRAMES_OVERHEAD;
}

void recovery_sent(struct recovery *recovery, uint64_t now, const struct flight *flight)
{
    struct flight *kept = fifo_push(&recovery->flights);
    *kept = *flight;
    kept->unsettled = low_bits(flight->packets);
    kept->mark = congestion_sent(recovery->congestion, now,
                                 flight->piece.length + flight->packets * overhead_of(flight));
    recovery->sent_at = now;
}

static void note_loss(struct recovery *recovery, uint64_t now, const struct fate *fate,
                      uint64_t first)
{
    const struct flight *flight = fate->flight;
    bool telling = flight->kind == FLIGHT_FRAGMENTS || flight->kind == FLIGHT_FRAMES;
    congestion_lost(recovery->congestion, now, &flight->mark, telling ? fate->packets : 0,
                    fate->bytes);
    if (!telling)
        return;
    ranges_add(&recovery->recently_lost, (struct range){first, first + fate->packets});
    if (recovery->recently_lost.count > LOSSES_REMEMBERED)
        ranges_remove(&recovery->recently_lost, 0, LOSSES_REMEMBERED / 2);
}

static void settle(struct recovery *recovery, uint64_t now, struct flight *flight, uint64_t bits,
                   bool acknowledged)
{
    flight->unsettled &= ~bits;
    while (bits != 0) {
        unsigned start = __builtin_ctzll(bits);
        uint64_t after = ~(bits >> start);
        unsigned packets = after == 0 ? FLIGHT_PACKETS : __builtin_ctzll(after);
        bits &= ~low_bits(start + packets);

        uint32_t skipped = start * flight->stride;
        uint32_t length = lesser(packets * flight->stride, flight->piece.length - skipped);
        struct fate fate = {
            .flight = flight,
            .acknowledged = acknowledged,
            .packets = packets,
            .bytes = length + packets * overhead_of(flight),
            .piece = flight->piece,
        };
        fate.piece.offset += skipped;
        fate.piece.length = length;
        if (acknowledged)
            congestion_acknowledged(recovery->congestion, packets, fate.bytes);
        else
            note_loss(recovery, now, &fate, flight->first + start);
        recovery->settle(recovery->context, &fate);
    }
}

void recovery_detect_losses(struct recovery *recovery, uint64_t now)
{
    uint64_t round_trip = greater(recovery->smoothed_round_trip, recovery->latest_round_trip);
    uint64_t patience =
        round_trip + recovery->patience_eighths * greater(round_trip / 8, PATIENCE_UNIT_MIN);
    recovery->loss_time = NEVER;
    while (recovery->flights.count > 0) {
        struct flight *flight = fifo_at(&recovery->flights, 0);
        uint64_t overtaken = flight->unsettled & bits_below(flight, recovery->acknowledged_end);
        uint64_t lost = overtaken;
        if (now < flight->mark.sent_at + patience)
            lost &=
                bits_below(flight, excess(recovery->acknowledged_end, recovery->packet_threshold));
        settle(recovery, now, flight, lost, false);
        if (lost != overtaken)
            recovery->loss_time = flight->mark.sent_at + patience;
        if (flight->unsettled != 0)
            return;
        fifo_pop(&recovery->flights);
    }
}

/* Widens the thresholds if the acknowledgement names packets that were taken for lost. */
static void learn_reordering(struct recovery *recovery, uint64_t now, const struct ack *ack)
{
    struct ranges *lost = &recovery->recently_lost;
    uint64_t oldest = NEVER;
    unsigned above = ack->count;
    for (uint32_t i = lost->count; i-- > 0 && above > 0;) {
        struct range gap = lost->items[i];
        while (above > 0 && ack->ranges[above - 1].start >= gap.end)
            above--;
        if (above == 0 || ack->ranges[above - 1].end <= gap.start)
            continue;
        oldest = greater(gap.start, ack->ranges[above - 1].start);
        recovery->spurious_losses += lesser(gap.end, ack->ranges[above - 1].end) - oldest;
        ranges_remove(lost, i, 1);
    }
    if (oldest == NEVER) {
        if (now - recovery->reordered_at > REORDERING_MEMORY)
            reset_thresholds(recovery);
        return;
    }
    uint64_t distance = recovery->acknowledged_end - oldest;
    if (distance <= recovery->packet_threshold)
        recovery->patience_eighths = lesser(2 * recovery->patience_eighths, PATIENCE_EIGHTHS_MAX);
    recovery->packet_threshold = greater(recovery->packet_threshold, 2 * distance);
    recovery->reordered_at = now;
    congestion_undo(recovery->congestion);
}

static void measure_round_trip(struct recovery *recovery, uint64_t sample, uint64_t ack_delay)
{
    sample = greater(sample, MICROSECOND);
    recovery->latest_round_trip = sample;
    uint64_t smoothed = recovery->smoothed_round_trip;
    if (smoothed == 0) {
        recovery->smoothed_round_trip = sample;
        recovery->round_trip_variation = sample / 2;
        return;
    }
    if (sample >= recovery->congestion->least_round_trip + ack_delay)
        sample -= ack_delay;
    uint64_t deviation = greater(smoothed, sample) - lesser(smoothed, sample);
    recovery->round_trip_variation = (3 * recovery->round_trip_variation + deviation) / 4;
    recovery->smoothed_round_trip = (7 * smoothed + sample) / 8;
}

static bool precedes(const struct fifo *flights, size_t index, uint64_t number)
{
    if (index >= flights->count)
        return false;
    const struct flight *flight = fifo_at(flights, index);
    return flight->first + flight->packets <= number;
}

/* The first flight from `index` on that reaches `number`, in the logarithm of the distance. */
static size_t skip_older(const struct fifo *flights, size_t index, uint64_t number)
{
    size_t step = 1;
    for (; precedes(flights, index + step - 1, number); step *= 2)
        index += step;
    while ((step /= 2) > 0)
        index += precedes(flights, index + step - 1, number) ? step : 0;
    return index;
}

/* Behind a late packet, each acknowledgement names all these again. Every pass halves the way. */
static size_t skip_settled(const struct fifo *flights, size_t index)
{
    struct flight *last = NULL;
    while (index < flights->count) {
        struct flight *flight = fifo_at(flights, index);
        if (flight->unsettled != 0)
            break;
        index += 1 + flight->settled_after;
        if (last != NULL)
            last->settled_after += 1 + flight->settled_after;
        last = last == NULL ? flight : NULL;
    }
    return index;
}

/* Returns the newest flight that had news, or NULL. */
static const struct flight *settle_acknowledged(struct recovery *recovery, uint64_t now,
                                                const struct ack *ack)
{
    const struct flight *newest = NULL;
    size_t index = 0;
    unsigned range = 0;
    while (range < ack->count) {
        struct range numbers = ack->ranges[range];
        index = skip_older(&recovery->flights, index, numbers.start);
        index = skip_settled(&recovery->flights, index);
        if (index == recovery->flights.count)
            break;
        struct flight *flight = fifo_at(&recovery->flights, index);
        uint64_t bits = flight->unsettled & bits_below(flight, numbers.end) &
                        ~bits_below(flight, numbers.start);
        if (bits != 0) {
            uint64_t end = flight->first + FLIGHT_PACKETS - __builtin_clzll(bits);
            recovery->acknowledged_end = greater(recovery->acknowledged_end, end);
            settle(recovery, now, flight, bits, true);
            newest = flight;
        }
        if (flight->first + flight->packets <= numbers.end)
            index++;
        else
            range++;
    }
    return newest;
}

int recovery_acknowledge(struct recovery *recovery, uint64_t now, const struct ack *ack)
{
    if (ack->ranges[ack->count - 1].end > recovery->next_number)
        return -EPROTO;
    learn_reordering(recovery, now, ack);
    uint64_t old_end = recovery->acknowledged_end;
    const struct flight *newest = settle_acknowledged(recovery, now, ack);
    if (newest == NULL)
        return 0;

    struct delivery_mark mark = newest->mark;
    bool advanced = recovery->acknowledged_end > old_end;
    recovery->acknowledged_at = now;
    if (advanced)
        measure_round_trip(recovery, now - mark.sent_at, ack->delay);
    recovery_detect_losses(recovery, now);
    if (advanced)
        congestion_update(recovery->congestion, now, &mark);
    return 1;
}
