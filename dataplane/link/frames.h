/* Reads and writes the frames of wire.h. */
#pragma once

#include "dataplane/link/ranges.h"
#include "dataplane/link/wire.h"

struct ack {
    uint64_t delay;
    unsigned count;                       /* at least 1 */
    struct range ranges[WIRE_ACK_RANGES]; /* oldest first */
};

struct frame {
    enum wire_frame kind;
    union {
        struct ack ack;
        struct wire_credit credit;
        struct wire_token token;
        struct {
            uint32_t channel; /* not for WIRE_END */
            char reason[WIRE_REASON_MAX + 1];
        } close;
    };
};

/* The part of a payload that is still to be read or written. */
struct cursor {
    uint8_t *next;
    size_t left;
};

/* Returns 1 for a frame, 0 at the end or at padding, or -EPROTO. */
int frames_read(struct cursor *cursor, struct frame *frame);

/* False, with nothing written, if it does not fit. */
bool frames_write(struct cursor *cursor, const struct frame *frame);
