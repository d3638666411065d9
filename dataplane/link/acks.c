#include "dataplane/link/acks.h"

#include "dataplane/link/tuning.h"

/* More than one acknowledgement holds: a flood of gaps between two plans takes several. */
enum {
    RANGES_KEPT = 8 * WIRE_ACK_RANGES
};

void acks_record(struct acks *acks, uint64_t now, uint64_t number, unsigned flags, size_t bytes)
{
    struct ranges *received = &acks->received;
    bool in_order = received->count > 0 && received->items[received->count - 1].end == number;
    ranges_add(received, (struct range){number, number + 1});
    if (received->count > RANGES_KEPT)
        ranges_remove(received, 0, 1);
    if (!(flags & (WIRE_FRAGMENT | WIRE_ACK_NOW)))
        return;

    if (!acks->owed)
        acks->owed_since = now;
    acks->owed = true;
    acks->owed_bytes += bytes;
    acks->urgent |= !in_order || (flags & WIRE_ACK_NOW) || acks->owed_bytes >= ACK_EVERY_BYTES;
    if (number >= acks->newest_end) {
        acks->newest_end = number + 1;
        acks->newest_at = now;
    }
}

static void forget_repeated(struct acks *acks, uint64_t reported_end)
{
    struct ranges *received = &acks->received;
    uint64_t *oldest_end = &acks->reported_ends[acks->reports++ % ACK_REPEATS];
    uint32_t count = 0;
    while (count + 1 < received->count && (received->items[count].end <= *oldest_end ||
                                           received->count - count > WIRE_ACK_RANGES / 2))
        count++;
    ranges_remove(received, 0, count);
    *oldest_end = reported_end;
}

/* The oldest ranges go first, or the sender would take them for lost on seeing the newer. */
void acks_report(struct acks *acks, uint64_t now, struct ack *ack)
{
    struct ranges *received = &acks->received;
    ack->delay = now - acks->newest_at;
    ack->count = lesser(received->count, WIRE_ACK_RANGES);
    for (unsigned i = 0; i < ack->count; i++)
        ack->ranges[i] = received->items[i];
    if (ack->count < received->count) {
        ranges_remove(received, 0, ack->count);
        return;
    }
    forget_repeated(acks, ack->ranges[ack->count - 1].end);
    acks->owed = false;
    acks->urgent = false;
    acks->owed_bytes = 0;
}
