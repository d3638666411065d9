/* ListObjectsV2 over a store's folder. */
#pragma once

#include "controlplane/store/s3/bucket.h"

enum {
    LISTING_KEYS_MAX = 1000
};

struct listing {
    /* The caller's: */
    const char *prefix; /* of the keys; or NULL */
    const char *after;  /* a key; or NULL */
    const char *token;  /* the `next_token` of the page before; or NULL */
    unsigned keys_max;
    bool is_tried_once;
    bool with_own; /* Spate's own keys are wanted too, and the folder's marker as "" */

    int error;
    GArray *entries; /* of struct store_lookup, in the server's order */
    GStringChunk *keys;
    char *next_token; /* NULL on the last page */
};

/* Side by side. Blocks. */
void listings_fetch(struct bucket *bucket, struct listing *listings, size_t count);
/* -STORE_ESERVER unless the document is whole, and either is the last or says how to go on. */
int listing_parse(const struct bucket *bucket, struct bytes document, struct listing *listing);
void listing_clear(struct listing *listing);

/*
 * The keys that begin with `start`, Spate's own too, for g_strfreev(): page after page until there
 * are `wanted` or no more, and one page in any case. Blocks. If it gives NULL, `request` says why.
 * The caller zeroes that before, and clears it afterwards.
 */
char **listing_keys(const struct bucket *bucket, const char *start, size_t wanted,
                    struct s3_request *request);

static inline struct store_lookup *listing_entry(const struct listing *listing, size_t index)
{
    return &g_array_index(listing->entries, struct store_lookup, index);
}

/* "" if it has none. */
static inline const char *listing_last_key(const struct listing *listing)
{
    return listing->entries->len ? listing_entry(listing, listing->entries->len - 1)->key : "";
}
