/* What the streams of `doctor` and `bench` carry. They name no store, and reach none. */
#pragma once

#include "controlplane/base/codec.h"
#include "dataplane/stream.h"

enum {
    BENCH_SECONDS_MAX = 60, /* in each direction */
    /* Each stage of a bench may take this much longer, for round trips and stalls. */
    BENCH_GRACE_SECONDS = 10,
    BENCH_PINGS_A_SECOND = 10,
    /* Of a check, and of a bench before its first flow. */
    OPENING_PINGS = 4,
};

/* What the site that opens a stream asks of the other. These numbers are sent. */
enum service {
    SERVICE_CHECK = 0,   /* echo a few pings */
    SERVICE_BENCH = 1,   /* echo pings, and allow the two below, for as long as this stream lasts */
    SERVICE_DISCARD = 2, /* count what comes */
    SERVICE_POUR = 3,    /* send as fast as the link and the limit allow */
    SERVICES,
};

struct terms {
    enum service service;
    unsigned seconds; /* of SERVICE_BENCH, for each flow */
};

static inline bool terms_are_of_flow(struct terms terms)
{
    return terms.service == SERVICE_DISCARD || terms.service == SERVICE_POUR;
}

/* A whole greeting, with PURPOSE_PROBE. */
void terms_encode(struct encoder *out, struct terms terms);
/* From what follows greeting_decode(). */
bool terms_decode(struct decoder *in, struct terms *terms);

/* How a flow fares at one of its ends. */
struct tally {
    uint64_t bytes;           /* received, after the first message */
    uint64_t microseconds;    /* since that one */
    enum hindrance hindrance; /* of sending */
};

/* The answer to a ping, which is any message of up to CHUNK_SMALL bytes. */
struct echo {
    int64_t clock; /* microseconds since 1970 */
    uint64_t sent_packets;
    uint64_t lost_packets;
    struct tally tally;
};

/* A message of zeroes. */
struct chunk *blank_message(struct dataplane *dataplane, size_t length);

/* Padded to the ping's length, so that both directions are tried with datagrams of that size. */
struct chunk *echo_encode(struct dataplane *dataplane, const struct echo *echo, size_t ping_length);
bool echo_decode(const struct chunk *message, struct echo *echo);
