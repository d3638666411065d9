/*
 * Every packet layout and limit of the transport. Numbers are little-endian.
 *
 * A datagram is one or more packets, and then perhaps zeroes. A packet is a header in the clear, a
 * sealed payload and a tag over both. The payload is either a fragment of a message, which the
 * header routes, or frames.
 */
#pragma once

#include "crypto/seal.h"
#include "dataplane/stream.h"

#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "layouts are copied as they are");

enum {
    WIRE_VERSION = 1,

    WIRE_DATAGRAM_MIN = 1200, /* every path must carry this, and packets of frames stay within it */
    WIRE_DATAGRAM_MAX = 8972,
    WIRE_ACK_RANGES = 64,
    WIRE_REASON_MAX = STREAM_REASON_MAX - 1,

    /* A channel id is a generation, then a bit, then a slot. */
    WIRE_CHANNELS = 1024,                     /* slots, for the channels that one end opens */
    WIRE_OPENED_BY_RECEIVER = WIRE_CHANNELS,  /* so each end flips this bit as it reads an id */
    WIRE_GENERATION_STEP = 2 * WIRE_CHANNELS, /* added each time a slot is used, from the first */

    /* A channel's message 0 from its opener is a priority in one byte, and then the greeting. */
    WIRE_OPENING_MAX = 1 + STREAM_GREETING_MAX,
    /* What a channel may send before it hears of any credit. */
    WIRE_INITIAL_CREDIT = CHUNK_CAPACITY + CHUNK_SMALL,

    WIRE_MESSAGE_BITS = 26,
    WIRE_OFFSET_BITS = 19,
};

_Static_assert(CHUNK_CAPACITY < 1 << WIRE_OFFSET_BITS, "a message's size must fit its field");

enum wire_flag {
    WIRE_KEY_PHASE = 1,
    WIRE_FRAGMENT = 2, /* a wire_route follows the header */
    WIRE_ACK_NOW = 4,  /* the sender is waiting; on a packet of frames, it must be acknowledged */
    WIRE_FLAGS = 7,
};

struct __attribute__((packed)) wire_header {
    uint8_t version;
    uint8_t flags;
    uint16_t payload_length;
    uint32_t connection; /* the receiver's id for it */
    uint32_t number;     /* the low bits */
};

struct __attribute__((packed)) wire_route {
    uint32_t channel;
    uint64_t message : WIRE_MESSAGE_BITS; /* the low bits of its number in the channel */
    uint64_t size : WIRE_OFFSET_BITS;     /* of the whole message */
    uint64_t offset : WIRE_OFFSET_BITS;
};

enum {
    WIRE_FRAMES_OVERHEAD = sizeof(struct wire_header) + SEAL_TAG_SIZE,
    WIRE_FRAGMENT_OVERHEAD = WIRE_FRAMES_OVERHEAD + sizeof(struct wire_route),
};

_Static_assert(WIRE_FRAGMENT_OVERHEAD == 40, "the layouts have no padding");

/* A frame is one of these in a byte, and then its layout. */
enum wire_frame {
    WIRE_PADDING, /* to the end of the payload */
    WIRE_ACK,
    WIRE_CREDIT,
    WIRE_CLOSE,
    WIRE_END,
    WIRE_CHALLENGE,
    WIRE_ANSWER,
};

/* Followed by `ranges` of wire_ack_range, newest first. */
struct __attribute__((packed)) wire_ack {
    uint64_t end;                /* the newest packet's number, plus one */
    uint32_t delay_microseconds; /* since the newest packet that had to be acknowledged */
    uint8_t ranges;
};

struct __attribute__((packed)) wire_ack_range {
    uint32_t missing; /* between this range and the one before, or `end` */
    uint32_t received;
};

/* Totals in chunk_cost() units that only rise, so that order and repetition do not matter. */
struct __attribute__((packed)) wire_credit {
    uint32_t channel;
    uint64_t limit;  /* for the other end: its messages and what it waived may add up to this */
    uint64_t waived; /* of the other end's credit, given back unused */
    uint64_t wanted; /* the limit that would let all that is queued go */
};

/* Ends a channel. Followed by the reason. Each end sends one. */
struct __attribute__((packed)) wire_close {
    uint32_t channel;
    uint16_t reason_length;
};

/* A challenge goes to an address that the peer may have moved to. The answer repeats it. */
struct __attribute__((packed)) wire_token {
    uint64_t value;
};

/* Ends the connection. Followed by the reason. */
struct __attribute__((packed)) wire_end {
    uint16_t reason_length;
};
