/*
 * One connection to MongoDB, and a change stream on it. Every call blocks, and cannot be cut short.
 * After a failure it is only fit to be freed. An error is an outage unless an operator must act.
 */
#pragma once

#include "controlplane/feed/mongodb_events.h"

enum {
    MONGODB_UUID_SIZE = 16,
    MONGODB_TOKEN_MAX = 64 * 1024,
};

/* How far a collection's changes have been read. */
struct mongodb_place {
    char *token; /* NULL: nowhere yet */
    uint8_t collection[MONGODB_UUID_SIZE];
};

/* The time in the oplog that it has come to, as MongoDB's timestamps order; 0 if it shows none. */
uint64_t mongodb_place_time(const struct mongodb_place *place);

/* Is this the failure of a stream that can never go on from its place? */
bool mongodb_error_is_lapse(const GError *error);

/* How long a flush waits for a server that is away, in microseconds. */
int64_t mongodb_patience(const struct mongodb_address *address);

struct mongodb_stream;

/* Borrows both. Its socket's timeout is doubled `slowness` times. */
struct mongodb_stream *mongodb_stream_new(const struct mongodb_address *address,
                                          const struct mongodb_events *events, unsigned slowness);
void mongodb_stream_free(struct mongodb_stream *stream);

/* Goes on from `place`, or from now if that is nowhere. */
bool mongodb_stream_open(struct mongodb_stream *stream, const struct mongodb_place *place,
                         GError **error);
/* Adds a batch to `harvest`, and moves `place` past it. An idle server waits that long for one. */
bool mongodb_stream_read(struct mongodb_stream *stream, int wait_ms,
                         struct mongodb_harvest *harvest, struct mongodb_place *place,
                         GError **error);
/* Gives a time that the stream will come to, later than every write acknowledged so far. */
bool mongodb_stream_fence(struct mongodb_stream *stream, uint64_t *time, GError **error);
/* Did a read fail because the server took too long? */
bool mongodb_stream_was_slow(const struct mongodb_stream *stream);
