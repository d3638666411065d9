/*
 * Deflate with ISA-L's igzip where time is short, and Zstandard where it is not. Each call stands
 * alone, takes CPU time, and suits any thread.
 */
#pragma once

#include "dataplane/chunk.h"

#include <stdbool.h>

/* These numbers are sent. */
enum compression_format {
    FORMAT_DEFLATE = 0, /* raw */
    FORMAT_ZSTD = 1,    /* one frame */
    FORMATS,
};

/* Each is slower than the one before, and shrinks text further. */
enum compression_effort {
    EFFORT_SAMPLE, /* as the next, but only if a small sample shrinks */
    EFFORT_FAST,
    EFFORT_GOOD,
    EFFORT_BEST,
    EFFORTS,
};

/* Bytes that both ends have, and to which Zstandard may refer as if they came just before. */
struct compression_prefix {
    const uint8_t *data;
    size_t length;
};

enum compression_format compression_format_of(enum compression_effort effort);
/* The bytes of text that one core gets through in a second, roughly, with a prefix. */
double compression_pace(enum compression_effort effort);

/* A new chunk with the content of `plain` compressed, or NULL if that takes more than `most`. */
struct chunk *compression_shrink(struct chunk_pool *pool, const struct chunk *plain, size_t most,
                                 enum compression_effort effort, struct compression_prefix prefix);

/*
 * Takes any bytes, and writes no more than `plain->length`. Returns false unless they are one whole
 * stream of exactly that length.
 */
bool compression_inflate(enum compression_format format, const struct chunk *shrunk,
                         struct chunk *plain, struct compression_prefix prefix);
