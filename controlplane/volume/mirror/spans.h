/*
 * A span is a few adjacent candidates on their way through a survey: compared if need be, then
 * read and sent. Both copies read it at the same place in the stream of writes, and its repair
 * keeps the place at which it was read, so writes can go on meanwhile.
 */
#pragma once

#include "controlplane/volume/mirror/copy.h"

enum span_kind {
    SPAN_COMPARE, /* whole blocks, by SHA-256 */
    SPAN_CHECK,   /* the range of a write that both have, by its CRC */
    SPAN_COPY,    /* the ranges of writes that the replica lacks */
    SPAN_FILL,    /* whole blocks, where the replica has only zeros */
    SPAN_MEND,    /* a block that is damaged on the primary, and comes from the replica */
};

struct survey;

struct span {
    struct survey *survey;
    enum span_kind kind;
    uint64_t offset;
    uint32_t length;
    uint64_t block;
    unsigned blocks;
    bool replaces_records; /* the replica's are above the watermark */
    unsigned awaited;      /* of the two copies' readings */
    struct sha256 *sums;   /* of the first of them */
    uint64_t differing;    /* a bit for each piece */
    unsigned damaged;      /* a bit for each block */
    struct block_record records[SPAN_BLOCKS_MAX];
    struct chunk_queue behind; /* messages that follow its repair */
};

struct spans {
    GQueue deciding;
    GQueue asked; /* those of `deciding` that the replica has to answer, and all of SPAN_MEND */
    GQueue copying;
    size_t hashing_cost;
    size_t copying_cost;
    size_t held_cost;
};

bool spans_have_room(const struct survey *survey);
/* Takes a span whose kind, place and (for SPAN_CHECK and SPAN_MEND) first record are set. */
void spans_add(struct survey *survey, const struct span *wanted);
void spans_advance(struct survey *survey);
bool spans_hear_answer(struct survey *survey, struct note *note);
/* Takes the message if a repair that goes before it is still being read. */
bool spans_hold_back(struct spans *spans, struct chunk *message);
/* The first block of the oldest, or DISK_NONE. */
uint64_t spans_first_open(const struct spans *spans);
void spans_destroy(struct spans *spans);
