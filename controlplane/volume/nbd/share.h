/*
 * How a volume's clients share its memory. None may hold more than it leaves free, so clients that
 * stall never take it all. And each may always hold one piece of a request, so none waits for
 * another, however small the budget is.
 */
#pragma once

#include "dataplane/chunk.h"

#include <stdbool.h>

enum {
    NBD_BOOKKEEPING = 256, /* what a command, a piece or a reply costs beside its chunk */
    NBD_SHARE_ASSURED = CHUNK_CAPACITY + 4 * NBD_BOOKKEEPING,
};

struct nbd_budget {
    size_t limit;
    size_t used;
    bool has_eased; /* whoever waits should try again */
};

struct nbd_share {
    struct nbd_budget *budget;
    size_t used;
};

static inline bool nbd_share_allows(const struct nbd_share *share, size_t cost)
{
    size_t wanted = share->used + cost;

    return wanted <= NBD_SHARE_ASSURED ||
           wanted + share->budget->used + cost <= share->budget->limit;
}

static inline void nbd_share_take(struct nbd_share *share, size_t cost)
{
    share->used += cost;
    share->budget->used += cost;
}

static inline void nbd_share_give(struct nbd_share *share, size_t cost)
{
    share->used -= cost;
    share->budget->used -= cost;
    share->budget->has_eased = true;
}
