/*
 * A stream on a link of several connections. It is made of strands: one plain stream on each core.
 * Its messages are dealt out over them, and put in order again at the other end. Which strand has
 * the next message follows from the lengths of those before it, so a message needs no number, and
 * its chunk can still be shared with other targets.
 *
 * These calls are stream.h's, for a stream that has a `braid`. gathering.h has the incoming side.
 */
#pragma once

#include "dataplane/stream_core.h"

enum {
    /* A strand's first message is its braid's id, and then the greeting. */
    BRAID_ID_SIZE = sizeof(uint64_t)
};

/* Opens a strand on each of the first `count` cores. */
struct stream *braid_open(struct core *cores, unsigned count, const struct stream_opening *opening,
                          struct stream_listener listener);

/* Takes over strands that the peer opened. The stream is yet to be announced. */
struct stream *braid_accept(struct stream *const *strands, unsigned count, uint64_t id);

void braid_join_task(struct braid *braid, uint64_t task);
void braid_send(struct braid *braid, struct chunk *message);
void braid_consumed(struct braid *braid, size_t cost);
struct stream_load braid_load(const struct braid *braid);

/* Frees it, and its stream. */
void braid_close(struct braid *braid, const char *reason);
