#include "dataplane/link/frames.h"

#include "dataplane/link/tuning.h"

#include <errno.h>
#include <string.h>

static uint8_t *advance(struct cursor *cursor, size_t size)
{
    if (size > cursor->left)
        return NULL;
    cursor->next += size;
    cursor->left -= size;
    return cursor->next - size;
}

static bool get(struct cursor *cursor, void *value, size_t size)
{
    const uint8_t *place = advance(cursor, size);
    if (place != NULL)
        memcpy(value, place, size);
    return place != NULL;
}

static bool put(struct cursor *cursor, const void *value, size_t size)
{
    uint8_t *place = advance(cursor, size);
    if (place != NULL)
        memcpy(place, value, size);
    return place != NULL;
}

static bool get_ack(struct cursor *cursor, struct ack *ack)
{
    struct wire_ack head;
    if (!get(cursor, &head, sizeof(head)) || head.ranges == 0 || head.ranges > WIRE_ACK_RANGES)
        return false;
    ack->delay = head.delay_microseconds * MICROSECOND;
    ack->count = head.ranges;
    uint64_t above = head.end;
    for (unsigned i = ack->count; i-- > 0;) {
        struct wire_ack_range range;
        if (!get(cursor, &range, sizeof(range)) || range.received == 0 ||
            (uint64_t)range.missing + range.received > above)
            return false;
        ack->ranges[i].end = above - range.missing;
        above = ack->ranges[i].start = ack->ranges[i].end - range.received;
    }
    return true;
}

/* A range too long for its field loses its old end, which was acknowledged long ago. */
static bool put_ack(struct cursor *cursor, const struct ack *ack)
{
    uint64_t above = ack->ranges[ack->count - 1].end;
    struct wire_ack head = {above, lesser(ack->delay / MICROSECOND, UINT32_MAX), ack->count};
    bool fits = put(cursor, &head, sizeof(head));
    for (unsigned i = ack->count; fits && i-- > 0;) {
        const struct range *from = &ack->ranges[i];
        struct wire_ack_range range = {above - from->end,
                                       lesser(from->end - from->start, INT32_MAX)};
        fits = put(cursor, &range, sizeof(range));
        above = from->end - range.received;
    }
    return fits;
}

static bool get_reason(struct cursor *cursor, char *reason, size_t length)
{
    if (length > WIRE_REASON_MAX)
        return false;
    reason[length] = '\0';
    return get(cursor, reason, length);
}

static bool get_body(struct cursor *cursor, struct frame *frame)
{
    struct wire_close close;
    struct wire_end end;
    switch (frame->kind) {
    case WIRE_ACK:
        return get_ack(cursor, &frame->ack);
    case WIRE_CREDIT:
        return get(cursor, &frame->credit, sizeof(frame->credit));
    case WIRE_CHALLENGE:
    case WIRE_ANSWER:
        return get(cursor, &frame->token, sizeof(frame->token));
    case WIRE_CLOSE:
        if (!get(cursor, &close, sizeof(close)))
            return false;
        frame->close.channel = close.channel;
        return get_reason(cursor, frame->close.reason, close.reason_length);
    case WIRE_END:
        return get(cursor, &end, sizeof(end)) &&
               get_reason(cursor, frame->close.reason, end.reason_length);
    default:
        return false;
    }
}

static bool put_body(struct cursor *cursor, const struct frame *frame)
{
    if (frame->kind == WIRE_ACK)
        return put_ack(cursor, &frame->ack);
    if (frame->kind == WIRE_CREDIT)
        return put(cursor, &frame->credit, sizeof(frame->credit));
    if (frame->kind == WIRE_CHALLENGE || frame->kind == WIRE_ANSWER)
        return put(cursor, &frame->token, sizeof(frame->token));
    size_t length = strlen(frame->close.reason);
    bool fits = frame->kind == WIRE_CLOSE
                    ? put(cursor, &(struct wire_close){frame->close.channel, length},
                          sizeof(struct wire_close))
                    : put(cursor, &(struct wire_end){length}, sizeof(struct wire_end));
    return fits && put(cursor, frame->close.reason, length);
}

int frames_read(struct cursor *cursor, struct frame *frame)
{
    uint8_t kind;
    if (!get(cursor, &kind, sizeof(kind)) || kind == WIRE_PADDING)
        return 0;
    frame->kind = kind;
    return get_body(cursor, frame) ? 1 : -EPROTO;
}

bool frames_write(struct cursor *cursor, const struct frame *frame)
{
    struct cursor trial = *cursor;
    uint8_t kind = frame->kind;
    if (!put(&trial, &kind, sizeof(kind)) || !put_body(&trial, frame))
        return false;
    *cursor = trial;
    return true;
}
