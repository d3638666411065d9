/*
 * A parcel is what one worker's job reads from the store and makes into messages: a batch of
 * offers, or a part of a file. Its messages say nothing of a target, so any target can send them.
 */
#pragma once

#include "controlplane/task/flight.h"

#define PARCEL_OF_OFFERS UINT64_MAX

/* What rides along with the offer of a small file. */
enum push {
    PUSH_NOTHING,
    PUSH_CONTENT,
    PUSH_SUM,
};

enum {
    PARCEL_PIECES_MAX = 4,
    PARCEL_OFFERS_MAX = 512,
};

struct parcel_address {
    uint64_t number; /* of the file, or of the first offer */
    uint64_t offset; /* in the file, or PARCEL_OF_OFFERS */
};

struct parcel_entry {
    char *key;
    struct record record;
    struct move move;
    bool is_final;
    bool is_withheld;
    /* Of an offer that was described: */
    int error;
    size_t weight;
    uint64_t details; /* of an object */
    bool sparse;
};

/* Counted. The worker's until `ready`, but for the address and the entries' keys and records. */
struct parcel {
    struct parcel_address address;
    struct steward *steward;
    struct job job;
    unsigned references;
    size_t cost; /* what its messages can cost at most */
    bool ready;
    GList in_share;
    size_t share_cost;       /* what the share counts for it */
    struct packing *packing; /* its messages compressed, once a target wants them so */

    size_t chunk_count;
    struct chunk *chunks[PARCEL_PIECES_MAX];
    uint64_t read_bytes;

    /* A part of a file: */
    bool sparse;
    uint64_t planned_end; /* holds unless the file is sparse */
    uint64_t end;
    uint64_t sum;     /* the checksum of its data */
    GArray *upcoming; /* of struct store_reading, for a flat store; or NULL */
    bool grew;
    int error;

    /* The same as patches, which are for one target only: */
    struct patcher *patcher;
    uint64_t saved_bytes;
    bool needs_sum;

    /* Offers: */
    enum push push;
    struct proof_key key; /* of the sums */
    size_t described;     /* the entries after these did not fit */
    size_t entry_count;
    struct parcel_entry entries[];
};

/* Would a parcel that pushes carry this key's content? */
bool parcel_pushes(const struct record *record);
/* The most that an offer adds to a message, xattrs aside. */
size_t parcel_offer_size(const struct flight *flight, bool push);

/* Offers for the first `count` flights from `first` on, in their stage's queue. */
struct parcel *parcel_of_offers(const struct flight *first, size_t count, enum push push);
/* Up to `pieces` messages of a file, from where it is unread. */
struct parcel *parcel_of_content(const struct flight *flight, size_t pieces);

/* For a worker: the store's `read` of a parcel's file. Gives at least one piece, or an error. */
int parcel_read(struct parcel *parcel, struct store_piece *pieces, size_t count);

/* Reads a file that has no holes once more, for its checksum. Blocks. */
int parcel_sum_file(struct steward *steward, const struct parcel_entry *file,
                    const atomic_bool *cancelled, uint64_t *sum);

/* Has a worker fill the parcel. The steward's targets are woken when it is ready. */
void parcel_fill(struct parcel *parcel, struct workers *workers);

struct parcel *parcel_ref(struct parcel *parcel);
void parcel_unref(struct parcel *parcel);
