/*
 * The messages of the overwrite protocol. A message is a payload, a table that describes it, and a
 * trailer: the payload's length, the kind, and the CRC64 of all before it. The payload comes first
 * so that file content is page-aligned at both ends. Decoders take any bytes.
 *
 * The handshake agrees on the version: a change here raises PROTOCOL_VERSION in peer/hello.h.
 */
#pragma once

#include "controlplane/overwrite/offer.h"
#include "controlplane/store/store.h"
#include "dataplane/chunk.h"

enum {
    MESSAGE_TRAILER = 4 + 1 + 8,
    OFFER_ENCODED_MAX = 316, /* and its keys */
    NOTE_ENCODED_MAX = KEY_MAX + 32,
    POSITIONS_MAX = 16,
    SUMS_MAX = 500,
    BOUND_MAX = 2000, /* bytes in either end of a range of keys */

    /* A master keeps the offer_weight() of what is unacknowledged near this; a slave allows twice.
     */
    OFFER_WINDOW = 12 * 1024 * 1024,
};

/* These numbers are sent. */
enum purpose {
    PURPOSE_OFFERS = 0,
    PURPOSE_VERIFY = 1,
    PURPOSE_CASCADE = 2,       /* `wait --cascade` */
    PURPOSE_VOLUME = 3,        /* it carries the messages of volume/mirror/, and none of these */
    PURPOSE_VERIFY_RANGES = 4, /* one member's part of a cluster's verify */
    PURPOSE_PROBE = 5,         /* `doctor` and `bench`; see probe/terms.h */
    PURPOSES,
};

/* What opens a stream. */
struct greeting {
    uint64_t route; /* one task's way to one target: names its cursor */
    unsigned workers;
    bool live;    /* the task's live subtask, which must not queue behind its history */
    bool deletes; /* they travel */
    const char *store;
    enum purpose purpose;
    bool is_flat; /* the sender's store */
};

enum message_kind {
    MESSAGE_NOTES = 1,
    MESSAGE_OFFERS = 2,
    MESSAGE_PIECE = 3,
    MESSAGE_SIDELINE = 4, /* on a stream of another purpose, which says what it holds */
    MESSAGE_PATCH = 5,    /* see overwrite/patch.h */
    MESSAGE_SLICE = 6,    /* a part of another message, compressed; see packed.h */
};

struct message {
    enum message_kind kind;
    struct bytes payload;
    struct decoder table;
};

/* Everything up to `number` is settled, in the history that knows `origin`. */
struct position {
    struct origin origin;
    uint64_t number;
};

struct positions {
    size_t count;
    struct position list[POSITIONS_MAX];
};

struct digest {
    uint8_t content[32]; /* SHA-256; the same whether zeros are stored or are holes */
    uint64_t layout;     /* CRC64 of where the holes are */
};

struct replica_report {
    uint64_t conflicts;
    uint64_t dropped[DROPPED_KINDS];
};

/* What a slave has under the key, of which a delta could keep parts. */
struct base_hint {
    uint64_t size;  /* 0 if there is none to use */
    bool is_unlike; /* the file does not merely go on from it */
    bool is_remote; /* as its store is */
    uint64_t kept;  /* the bytes that the slave has taken from it so far */
};

/* For the sums of a base's blocks, holes aside. A later one of a round only raises the count. */
struct sums_request {
    uint64_t round;
    uint64_t first; /* block */
    uint64_t count;
};

/* Of consecutive blocks. With none, it is the last of its round. */
struct sums {
    uint64_t round;
    uint64_t first;
    uint64_t count;
    const uint8_t *words;
};

/* What a cluster's member says of a range of a source's keys that it has leased. */
struct title {
    uint64_t family;
    uint64_t since;        /* as in struct lease */
    struct key_range keys; /* not owned */
    bool is_whole;         /* NOTE_TITLE: its first copy is done */
    bool
        is_survey; /* NOTE_WANT_STOCK: whose they are does not matter, as nothing will be deleted */
};

struct digest_request {
    struct proof_key key;
    bool is_of_head; /* alone: see hashing.h */
};

enum note_kind {
    /* From the slave. */
    NOTE_WELCOME = 1, /* number 1: it has keys */
    NOTE_QUERY = 2,
    NOTE_WANT_DIGEST = 3,
    NOTE_WANT_CONTENT = 4,
    NOTE_ACKNOWLEDGE = 5,
    NOTE_REPORT = 6,
    NOTE_WANT_OFFER = 12, /* of a key, once more */
    NOTE_WANT_AGAIN = 14, /* as NOTE_WANT_CONTENT, since a patch was of no use */
    NOTE_SUMS = 15,
    NOTE_IN_STOCK = 21,    /* a key */
    NOTE_STOCK_ENDS = 22,  /* with the outcome "landed", or "failed" */
    NOTE_STOCK_STALE = 23, /* the store has been scanned; number 1: for an operator */
    /* From the master. */
    NOTE_NO_OFFER = 13, /* of a key that was asked for */
    NOTE_LINEAGE = 7,
    NOTE_DIGEST = 8,
    NOTE_WITHDRAW = 9, /* overwritten, or unreadable */
    NOTE_WANT_SUMS = 16,
    NOTE_REWOUND = 17, /* the content that follows is what was wanted again */
    NOTE_CURSOR = 10,
    NOTE_CONFIRM = 11,    /* is the store still there? Answered by a report with the same number */
    NOTE_TITLE = 18,      /* offers from earlier leases on these keys are to be refused */
    NOTE_WANT_STOCK = 19, /* which keys of that family and range are there? One at a time */
    NOTE_WANT_SCAN = 20,  /* number 1: for an operator; else only if it takes no conditions */
};

struct note {
    enum note_kind kind;
    uint64_t number; /* the offer's, unless the kind says otherwise */
    union {
        struct {
            enum outcome outcome;
            int error; /* the store's, with OUTCOME_FAILED; else 0 */
        };
        const struct positions *positions;
        const struct replica_report *report;
        const struct lineage *lineage;
        const struct digest *digest;
        const char *key;
        struct {
            struct checkpoint held; /* NOTE_WANT_CONTENT: what the slave has of it already */
            struct base_hint base;
        };
        struct sums_request request;
        struct sums sums;
        struct title title;
        struct digest_request wanted;
        bool is_outdated; /* NOTE_WITHDRAW: what has come of its content is of no use */
        bool is_whole;    /* NOTE_CURSOR: the first copy is done */
    };
    struct origin origin; /* the master's in a cursor, the slave's in a welcome */
};

/* Where a decoded note's pointers lead. */
union note_storage {
    struct positions positions;
    struct replica_report report;
    struct lineage lineage;
    struct digest digest;
    uint8_t sums[SUMS_MAX * sizeof(uint64_t)];
};

void greeting_encode(struct encoder *out, const struct greeting *greeting);
bool greeting_decode(struct decoder *in, struct greeting *greeting);

/* Where a message's table goes, in a chunk that was taken with `size` and holds the payload. */
struct encoder message_table(struct chunk *chunk, size_t size, size_t payload_length);
/* Returns the checksum of the payload alone. */
uint64_t message_finish(struct chunk *chunk, enum message_kind kind, struct encoder *table);

bool message_open(const struct chunk *chunk, struct message *message);
bool message_is_intact(const struct chunk *chunk);

/* The offer's xattrs and content lie in `payload`. */
void offer_encode(struct encoder *table, const uint8_t *payload, const struct offer *offer);
bool offer_decode(struct message *message, struct offer *offer);

/* The memory that a slave holds for an offer until it is acknowledged. */
size_t offer_weight(const struct offer *offer);

/* Where a piece's data lies. Decoding leaves its `data` alone. */
void layout_encode(struct encoder *table, const struct store_piece *piece);
bool layout_decode(struct decoder *table, struct store_piece *piece);

void piece_encode(struct encoder *table, uint64_t number, const struct store_piece *piece);
bool piece_decode(struct message *message, uint64_t *number, struct store_piece *piece);
/* Carries a checkpoint's `sum` over a piece. Returns the checksum of its data alone. */
uint64_t piece_sum(const struct store_piece *piece, uint64_t *sum);
/* message_is_intact() for a decoded piece. The same pass carries a checkpoint's `sum` over it. */
bool piece_is_intact(const struct chunk *chunk, const struct store_piece *piece, uint64_t *sum);

void note_encode(struct encoder *table, const struct note *note);
bool note_decode(struct decoder *table, struct note *note, union note_storage *storage);

/* These are stored too. */
void positions_encode(struct encoder *out, const struct positions *positions);
void positions_decode(struct decoder *in, struct positions *positions);
void attributes_encode(struct encoder *out, const struct attributes *attributes);
struct attributes attributes_decode(struct decoder *in);
void link_mark_encode(struct encoder *out, const struct link_mark *link);
struct link_mark link_mark_decode(struct decoder *in);
void move_encode(struct encoder *out, const struct move *move);
/* Its `from` points into the input. */
struct move move_decode(struct decoder *in);
