/* What a site knows of one key. */
#pragma once

#include "controlplane/overwrite/offer.h"

enum {
    ITEM_ENCODED_MAX = 1 + 5 * CODEC_NUMBER_MAX,
    RECORD_ENCODED_MAX = 192,
};

/* All zeros is a key that was never heard of. */
struct record {
    uint64_t number;    /* its place in the oplog */
    uint64_t logged_at; /* seconds since 1970 */
    struct pedigree pedigree;
    struct item item; /* ITEM_ABSENT: a tombstone */
    struct link_mark link;
    unsigned dropped;

    /* Of a replica's directory: what to put back after a crash among its children. */
    uint32_t mode;
    struct timespec modified;
};

/* What a key adds to a count of keys: operators do not think of the root as one. */
static inline uint64_t key_tally(const char *key)
{
    return key[0] != '\0';
}

static inline uint64_t item_bytes(const struct item *item)
{
    return item->type == ITEM_FILE ? item->fingerprint.size : 0;
}

void item_encode(struct encoder *out, const struct item *item);
struct item item_decode(struct decoder *in);
void record_encode(struct encoder *out, const struct record *record);
struct record record_decode(struct decoder *in);
