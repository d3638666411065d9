/* How to make one piece of a file from literal bytes and a base. */
#pragma once

#include "controlplane/base/codec.h"
#include "controlplane/delta/proof.h"
#include "controlplane/store/store.h"

enum {
    RECIPE_EDITS_MAX = STORE_RUNS_MAX + 1,
    /* No less is worth an edit, so a recipe with its literals is hardly longer than its piece. */
    RECIPE_KEPT_MIN = 64,
    RECIPE_ENCODED_MAX = (3 * RECIPE_EDITS_MAX + 1) * CODEC_NUMBER_MAX + sizeof(struct proof),
};

/* Some literal bytes, and then some that are kept from the base. */
struct edit {
    uint32_t literal;
    uint32_t kept;
    uint64_t from;
};

/* Its edits add up to the piece's data, as that is packed. */
struct recipe {
    size_t count;
    size_t literal; /* in all edits */
    struct edit edits[RECIPE_EDITS_MAX];
    struct proof proof;
};

/* Fills `data` from the base, or returns false. */
typedef bool base_read_fn(void *context, uint64_t offset, uint8_t *data, size_t length);

/* Joins it to the last edit where it can. */
void recipe_add(struct recipe *recipe, struct edit edit);
/* Copies the literal bytes out of the piece's data. */
void recipe_gather(const struct recipe *recipe, const uint8_t *data, uint8_t *literals);
/* The reverse, with what is kept. False if the base cannot be read. It checks no proof. */
bool recipe_follow(const struct recipe *recipe, const uint8_t *literals, base_read_fn *read,
                   void *context, uint8_t *data);

void recipe_encode(struct encoder *out, const struct recipe *recipe);
/* Takes any bytes. False unless it makes `length` bytes, and keeps to a base of that size. */
bool recipe_decode(struct decoder *in, size_t length, uint64_t base_size, struct recipe *recipe);
