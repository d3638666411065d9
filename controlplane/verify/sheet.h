/*
 * The messages of a verify. Each is a sheet of keys, or of portraits. The master asks and the
 * target answers, under the same number; only pages go the other way. All keys are the target's
 * names. The decoder takes any bytes.
 */
#pragma once

#include "controlplane/steward/exchange.h"
#include "controlplane/verify/portrait.h"

enum {
    SHEET_ROWS = 128,
    SHEET_KEY_BYTES = 12 * 1024, /* a sheet is full once its keys are this long */
    REQUESTS_MAX = 256,          /* that a target has yet to answer */
    PAGES_MAX = 64,              /* that a master has yet to answer; their numbers are below it */
};

/* These numbers are sent. */
enum sheet_kind {
    /* From the target. */
    SHEET_WELCOME = 0,
    SHEET_PORTRAITS = 1, /* answers SHEET_LOOK */
    SHEET_OUTCOMES = 2,  /* answers SHEET_SUSPECT and SHEET_MOVE: only errors */
    SHEET_PAGE = 3,      /* keys that it holds; with an error, a directory that it cannot list */
    SHEET_LISTED = 4,    /* all pages are sent and answered */
    /* From the master. */
    SHEET_LOOK = 5,    /* only what has an item's type and size is worth reading */
    SHEET_SUSPECT = 6, /* keep these aside when they are offered next */
    SHEET_MOVE = 7,    /* move these aside, if they still hold their items */
    SHEET_DESCEND = 8, /* answers SHEET_PAGE: list the directories whose rows have a directory */
    SHEET_BOUNDS = 9,  /* with PURPOSE_VERIFY_RANGES, answers the welcome: what to list */
    SHEET_KINDS,
};

enum sheet_flag {
    SHEET_WRITABLE = 1 << 0, /* of a welcome */
    SHEET_PLAIN = 1 << 1,    /* of a look: see portraits_take() */
    SHEET_CLOSELY = 1 << 2,  /* of a look: with fingerprints, and all that the catalog says */
    SHEET_FLAT = 1 << 3,     /* of a welcome */
    SHEET_CROSSING = 1 << 4, /* of a look: one store is flat, and the other is not */
    SHEET_FLAGS = (1 << 5) - 1,
};

struct sheet {
    enum sheet_kind kind;
    uint64_t number;
    unsigned flags;
    struct proof_key key; /* of a look: for its digests */
    size_t count;
    struct store_lookup *keys;  /* unless it is SHEET_PORTRAITS */
    struct portrait *portraits; /* only then */
    GStringChunk *names;
    size_t key_bytes;
};

struct sheet *sheet_new(enum sheet_kind kind, uint64_t number, unsigned flags);
void sheet_free(void *data);

bool sheet_is_full(const struct sheet *sheet);
/* Copies the key. There is room beyond a full sheet for its keys to be translated. */
void sheet_add(struct sheet *sheet, const char *key, struct item item, int error);

/* What to ask a store, for a row of a SHEET_LOOK. */
struct store_lookup sheet_lookup(const struct sheet *look, size_t row);

/* An item's type and size: all that it means at another store. */
struct item item_outline(const struct item *item);

/* `buffer` has room for CHUNK_PAYLOAD bytes. Returns the length. */
size_t sheet_encode(const struct sheet *sheet, uint8_t *buffer);
/* NULL if it is malformed, or has a key that the target, flat or not, cannot have. */
struct sheet *sheet_decode(struct decoder *in, bool is_flat);

void sheet_send(struct exchange *exchange, const struct sheet *sheet);
/* For an exchange's `content` handler: consumes the chunk. */
struct sheet *sheet_receive(struct exchange *exchange, struct chunk *chunk, struct message *message,
                            bool is_flat);
/* For its `note` handler: a verify has none. */
bool sheet_refuse_note(struct exchange *exchange, const struct note *note);
