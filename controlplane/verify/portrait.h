/* What a store really holds under a key, in a few bytes; and how two stores differ in it. */
#pragma once

#include "controlplane/steward/state.h"
#include "controlplane/store/sha256.h"
#include "controlplane/verify/pairing.h"

struct sheet;

/* A replica may hold one of these and have dropped another. */
enum xattr_class {
    XATTRS_OF_USERS,
    XATTRS_OF_ACLS,
    XATTRS_OF_SYSTEM,
    XATTRS_OF_TAGS,
    /* Only an object has these. */
    XATTRS_OF_TYPE,
    XATTRS_OF_HEADERS,
    XATTRS_OF_METADATA,
    XATTR_CLASSES,
};

/* An object's attributes, and its xattrs up to the tags, are those of the file that it would be. */
struct portrait {
    int error;
    struct item item;

    bool whole; /* the next three were taken */
    struct attributes attributes;
    uint64_t xattrs[XATTR_CLASSES]; /* a hash of each class; 0 if it is empty */
    struct sha256 content;          /* of a file, or of a symbolic link's target */
    unsigned unstated; /* bits of enum dropped_kind that an object is silent on; not sent */

    /* Only at a target, from its catalog. */
    struct version version;
    unsigned dropped;
    bool outbound; /* it has a change of its own to the key, which it has yet to send */
    bool relays;   /* a task of its own has yet to send the key, whoever changed it */
};

enum difference {
    DIFFERS_IN_TYPE = 1 << 0,
    DIFFERS_IN_SIZE = 1 << 1,
    DIFFERS_IN_CONTENT = 1 << 2,
    DIFFERS_IN_LINK_TARGET = 1 << 3,
    DIFFERS_IN_MODE = 1 << 4,
    DIFFERS_IN_OWNER = 1 << 5,
    DIFFERS_IN_TIME = 1 << 6,
    DIFFERS_IN_XATTRS = 1 << 7,
    DIFFERS_IN_ACL = 1 << 8,
    DIFFERS_IN_HEADERS = 1 << 9,
    DIFFERS_IN_METADATA = 1 << 10,
    DIFFERS_IN_TAGS = 1 << 11,
    DIFFERENCE_UNKNOWN = 1 << 12, /* one could not be taken, or not whole */
};

/* Is there anything in reading the two to compare them? */
bool portrait_same_shape(const struct item *one, const struct item *other);
/* Its content comes with its description. Only by that is an object known for a link or a FIFO. */
bool portrait_is_short(const struct item *item);

/*
 * Completes portraits that have an `item`: those that are `wanted`, and neither whole, absent nor
 * in error. Of the look's flags, SHEET_PLAIN makes every content's hash its plain SHA-256; and
 * without SHEET_CLOSELY, a short file may be caught amid a write. Blocks.
 */
void portraits_take(struct steward *steward, const struct sheet *look, const bool *wanted,
                    struct portrait *portraits, const atomic_bool *cancelled);

/* Bits of enum difference. What the target had to drop is none. */
unsigned portraits_differ(const struct portrait *source, const struct portrait *target,
                          const struct pairing *pairing);
/* "content, mode". The caller g_free()s it. */
char *difference_text(unsigned difference);
