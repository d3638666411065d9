/*
 * A patch is a message that stands for consecutive pieces of a file. Its payload is their literal
 * bytes, and its table has a *step* for each: where the piece's data lies, and its recipe.
 */
#pragma once

#include "controlplane/delta/recipe.h"
#include "controlplane/overwrite/message.h"

enum {
    PATCH_STEPS_MAX = 64
};

struct patch_step {
    struct store_piece piece;
    struct recipe recipe;
};

struct patch_writer {
    struct chunk *chunk;
    GByteArray *steps; /* encoded */
    size_t count;
    size_t literal;
    uint64_t offset;
    uint64_t end;
};

/* What is left to read of one. */
struct patch {
    uint64_t number; /* the offer's */
    uint64_t offset;
    uint64_t end;
    struct proof_key key;
    size_t steps;
    struct decoder table;
    struct bytes literals;
};

/* The chunk has CHUNK_CAPACITY. */
void patch_begin(struct patch_writer *writer, struct chunk *chunk);
bool patch_has_room(const struct patch_writer *writer, size_t literal);
/* False if it does not fit. The first always does. */
bool patch_add(struct patch_writer *writer, const struct patch_step *step);
/* Gives the chunk back, as a message. */
struct chunk *patch_finish(struct patch_writer *writer, uint64_t number,
                           const struct proof_key *key);

/* These take any bytes, and return false for nonsense. */
bool patch_open(const struct message *message, struct patch *patch);
/* While `steps` is not 0. Leaves the piece's `data` alone, which needs room for CHUNK_PAYLOAD. */
bool patch_next(struct patch *patch, uint64_t base_size, struct patch_step *step,
                const uint8_t **literals);
