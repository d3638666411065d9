/* What a site knows of one key. */
#pragma once

#include "controlplane/overwrite/offer.h"
#include "controlplane/store/appearance.h"
#include "controlplane/store/key.h"

enum {
    RECORD_ENCODED_MAX = 240,
};

/* How a store came by a version. These numbers are stored. */
enum record_flag {
    RECORD_LIVE = 1 << 0,             /* a feed reported it */
    RECORD_ORIGINAL = 1 << 1,         /* the store's first scan found it */
    RECORD_MOVED = 1 << 2,            /* renamed: catalog_move() says from where */
    RECORD_MOVED_ALIKE = 1 << 3,      /* with the same size and time, */
    RECORD_MOVED_INTACT = 1 << 4,     /* and even the same ctime, so surely the same content */
    RECORD_WAS_DIRECTORY = 1 << 5,    /* of a tombstone */
    RECORD_VACATED = 1 << 6,          /* of a directory's tombstone: it was renamed, not deleted */
    RECORD_HELD = 1 << 7,             /* of a tombstone: one of suspiciously many */
    RECORD_GROWING = 1 << 8,          /* longer than its parent; `tail` is set */
    RECORD_OWN = 1 << 9,              /* minted here */
    RECORD_LEFTOVER = 1 << 10,        /* a tombstone, or no version, though the item is there */
    RECORD_GOES_NO_FURTHER = 1 << 11, /* a tombstone that came by a task without deletes */
    RECORD_SUSPECT = 1 << 12,         /* `verify` found it different */
    RECORD_UPROOTED = 1 << 13,        /* it displaced a directory, whose keys were forgotten */
    RECORD_BARE_PARENTS = 1 << 14,    /* see struct offer */
    RECORD_WAS_LINK = 1 << 15,        /* of a tombstone: a symbolic link's */
    RECORD_FIRST_NAME = 1 << 16,      /* of a file with several: the one that brings content */
};

/* All zeros is a key that was never heard of. */
struct record {
    uint64_t number;    /* its place in the oplog */
    uint64_t logged_at; /* seconds since 1970 */
    struct pedigree pedigree;
    struct item item; /* ITEM_ABSENT: a tombstone */
    struct link_mark link;
    unsigned dropped;
    unsigned flags;
    uint64_t tail; /* the checksum of its last bytes when it was seen */

    struct appearance appearance; /* of a directory, in a store that accepts */
    /* Of a file in a writable store: tells a chmod while the ctime is not known. 0: not known. */
    uint32_t file_mode;
};

static inline uint32_t file_mode_of(uint32_t permissions)
{
    return S_IFREG | permissions;
}

static inline bool file_modes_differ(uint32_t a, uint32_t b)
{
    return a != 0 && b != 0 && a != b;
}

static inline bool record_is_tombstone(const struct record *record)
{
    return record->item.type == ITEM_ABSENT || (record->flags & RECORD_LEFTOVER);
}

/* Is it a dead directory that is still there, with attributes that a placeholder could take? */
static inline bool record_is_left_dressed(const struct record *record)
{
    return (record->flags & RECORD_LEFTOVER) && record->appearance.sum != 0 &&
           !appearance_is_placeholder(&record->appearance);
}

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
void appearance_encode(struct encoder *out, const struct appearance *appearance);
struct appearance appearance_decode(struct decoder *in);
void record_encode(struct encoder *out, const struct record *record);
struct record record_decode(struct decoder *in);
