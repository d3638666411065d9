/*
 * The messages between copies. Each is: data, fields, the length of the fields (4 bytes), its type.
 * With the data in front, a client's write is sent and stored from the buffer that it arrived in.
 */
#pragma once

#include "controlplane/volume/disk.h"
#include "controlplane/volume/mirror/epochs.h"
#include "dataplane/chunk.h"

enum {
    NOTE_VERSION = 1,
    NOTE_TAIL = 5,
    SPAN_BLOCKS_MAX = 4,  /* in one comparison or repair, which stays within a region */
    SPAN_PIECES_MAX = 64, /* the same */
    LISTED_MAX = 4096,    /* blocks in one NOTE_CANDIDATES */
};

/* Fields are numbers unless they are called words. */
enum note_type {
    /* From the primary. */
    NOTE_HELLO = 1, /* struct hello */
    NOTE_BEGIN,     /* the last write before the stream, whether repairs follow */
    NOTE_WRITE,     /* data; sequence, offset */
    NOTE_ZERO,      /* sequence, offset, length, whether it stays allocated */
    NOTE_FLUSH,     /* whether later writes wait for it */
    NOTE_GROW,      /* size */
    NOTE_SETTLE,    /* enum settle_purpose */
    NOTE_LIST,      /* first block, end, watermark, unknown_from */
    NOTE_HASH,      /* offset, length */
    NOTE_CHECK,     /* offset, length */
    NOTE_FETCH,     /* offset, length */
    NOTE_REPAIR,    /* data; block, count, records; then offset, length, is_zero of each extent */
    NOTE_PROGRESS,  /* the block before which all is done; candidate, checked and repaired bytes */

    /* To the primary. */
    NOTE_WELCOME = 32, /* its id, W, unknown_from, whether it has candidates */
    NOTE_NEWER,        /* the epochs of a copy that follows a newer primary, or is one */
    NOTE_ACK,          /* struct ack */
    NOTE_CANDIDATES, /* for each: distance, enum listed_as, [epoch word, number]; data is the end */
    NOTE_ANSWER,     /* data: SHA-256 of each piece, a CRC64, or the content */
};

/* Each makes all that came before it durable, and advances the watermark if it may. */
enum settle_purpose {
    SETTLE_ONLY,
    SETTLE_RECOVERED,   /* the last repair has been sent */
    SETTLE_HANDED_OVER, /* the primary has been demoted */
};

enum listed_as {
    LISTED_DATA,    /* its record is not above W, and it is no hole */
    LISTED_ONCE,    /* written once since W; the version follows */
    LISTED_CHANGED, /* anything else */
};

struct hello {
    uint64_t volume;
    uint64_t size;
    uint64_t sequence;
    struct volume_geometry geometry;
    struct epochs epochs;
};

/* Counts run from the start of the line. */
struct ack {
    uint64_t applied;
    uint64_t flushed;
    uint64_t settled; /* how many NOTE_SETTLE are done */
    uint64_t upkeep;  /* the sum of note_upkeep() over what was taken */
    uint64_t watermark;
    uint64_t size;
};

/* Points into its chunk. */
struct note {
    enum note_type type;
    struct chunk *chunk;
    uint32_t data_length;
    struct decoder fields;
};

struct note_draft {
    struct chunk *chunk;
    struct encoder fields;
};

/* `room` is what the chunk has after its data, NOTE_TAIL included. */
struct note_draft note_draft_after(struct chunk *chunk, size_t data_length, size_t room);
struct note_draft note_draft(struct chunk_pool *pool, size_t data_length, size_t fields_max);
struct chunk *note_seal(struct note_draft *draft, enum note_type type);

struct chunk *note_of_numbers(struct chunk_pool *pool, enum note_type type, const uint64_t *numbers,
                              size_t count);
#define NOTE_OF(pool, type, ...)                                 \
    note_of_numbers(pool, type, (const uint64_t[]){__VA_ARGS__}, \
                    sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* A malformed one has type 0. */
struct note note_open(struct chunk *chunk);
/* Whether all its fields were read, and were valid. */
bool note_is_read(const struct note *note);
/* The chunk_cost() of a message that no client's request gave rise to; otherwise 0. */
size_t note_upkeep(const struct chunk *chunk);

struct chunk *note_of_hello(struct chunk_pool *pool, const struct hello *hello);
/* Returns the sender's NOTE_VERSION. The rest is read only if that is ours. */
uint64_t note_read_hello(struct note *note, struct hello *hello);
struct chunk *note_of_ack(struct chunk_pool *pool, const struct ack *ack);
struct ack note_read_ack(struct note *note);
void note_put_record(struct encoder *out, const struct block_record *record);
struct block_record note_read_record(struct decoder *in, uint32_t block_size);
