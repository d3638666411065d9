/* What a store holds under a key. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum {
    NEVER_CHANGED_AT = 1,    /* a change time that no file has */
    KEY_MAX = 4095,          /* bytes in a key; the empty key is the store's root */
    XATTRS_MAX = 128 * 1024, /* bytes in all of one key's packed xattrs */
};

/*
 * The mode of a directory that was made to hold a child, until its own attributes arrive. The
 * sticky bit means nothing where only the owner may enter, so it tells such a one from a user's.
 */
#define PLACEHOLDER_MODE 01700
/* That of one for which no attributes will come, less the umask. */
#define BARE_MODE 0755

static inline bool mode_is_placeholder(uint32_t mode)
{
    /* It inherits the setgid bit. */
    return (mode & ~(uint32_t)S_ISGID) == PLACEHOLDER_MODE;
}

/*
 * The first step from one mode to another. What is to be taken away goes before a new group, or the
 * loss of an ACL, can spread it. The sticky bit stays, to tell a placeholder after a crash.
 */
static inline uint32_t mode_on_the_way(uint32_t present, uint32_t wanted)
{
    return present & (wanted | S_IRWXU | S_ISVTX);
}

/* These numbers are stored, and sent. */
enum item_type {
    ITEM_ABSENT = 0,
    ITEM_FILE = 1,
    ITEM_DIRECTORY = 2,
    ITEM_SYMLINK = 3,
    ITEM_FIFO = 4,
    ITEM_DEVICE = 5,
    ITEM_SOCKET = 6,
    ITEM_TYPES,
};

/* What a replica could not or may not hold. Each is a bit number; stored, and sent. */
enum dropped_kind {
    DROPPED_OWNER = 0,
    DROPPED_SETID = 1,
    DROPPED_XATTR = 2,
    DROPPED_ACL = 3,
    DROPPED_MODE = 4,
    DROPPED_TIME = 5,
    DROPPED_HARD_LINK = 6,
    DROPPED_TAGS = 7,
    DROPPED_DEVICE = 8,
    DROPPED_SOCKET = 9,
    DROPPED_KINDS,
};

struct bytes {
    const uint8_t *data;
    size_t length;
};

static inline bool bytes_equal(struct bytes one, struct bytes other)
{
    return one.length == other.length &&
           (one.length == 0 || memcmp(one.data, other.data, one.length) == 0);
}

/*
 * The store's own evidence that a key is unchanged. It means nothing at another store. An object's
 * has the etag_id(), the size, 0, its Last-Modified in whole seconds, and `details`.
 */
struct fingerprint {
    uint64_t id; /* the inode */
    uint64_t size;
    uint64_t modified_ns; /* wraps, far from 1970 */
    uint64_t changed_ns;  /* 0: not known, as for a file whose other names Spate may change */
    uint64_t details; /* a sum above 1 of an object's metadata, or a directory's access; 0: none */
};

struct item {
    enum item_type type;
    struct fingerprint fingerprint;
    uint64_t born_ns; /* with the id, tells a file from a later one that reuses it; 0: not known */
    uint64_t link_group; /* the same for all names of one file; 0 if it has one name */
};

/* An ETag in brief. One that has not the shape of an MD5 is hashed to this. All zeros: none. */
struct etag {
    uint8_t digest[16];
    uint32_t parts; /* the number after its dash, or 0 */
};

/* What only a bucket knows of content. All zeros for a file's. */
struct object_facts {
    struct etag etag;
    bool has_md5;       /* the ETag's digest is that of the content */
    bool is_of_tree;    /* Spate made it of a file, so its folders have markers */
    uint64_t part_size; /* of all parts but the last; 0 if it has none, or they are not known */
};

struct attributes {
    enum item_type type;
    uint32_t mode; /* the 12 permission bits */
    uint32_t owner;
    uint32_t group;
    struct timespec modified;
    uint64_t size; /* of a file's content or a symbolic link's target; else 0 */
    bool sparse;
    struct object_facts object;
};

/* In the time of an origin, which never has this bit, it marks the epoch of a lease. */
#define ORIGIN_LEASED (UINT64_C(1) << 63)

/* Names one content of a key: the three words of a version. A later edition supersedes. */
struct edition {
    uint64_t words[3];
};

/* What Spate has written on an object about its source. A user's copy of it may bear it too. */
struct imprint {
    struct edition edition; /* all zeros if there is none for this key and size */
    uint64_t modified_ns;
    struct etag etag; /* none if it was a file */
    bool is_of_tree;
    bool has_same_etag; /* the copy was given that ETag too, so another shows a user's hand */
};

/* How far a transfer has come. */
struct checkpoint {
    uint64_t offset;
    uint64_t sum;     /* the checksum() of all before it, with holes as zeros */
    bool is_unproven; /* some of it was read from a file that may have been changing */
};

/* The order of versions, which store/version.h explains. */
static inline int edition_compare(const struct edition *a, const struct edition *b)
{
    uint64_t a_epoch = a->words[1] & ~ORIGIN_LEASED;
    uint64_t b_epoch = b->words[1] & ~ORIGIN_LEASED;

    if (a->words[2] == b->words[2] && ((a->words[1] | b->words[1]) & ORIGIN_LEASED) &&
        a_epoch != b_epoch)
        return a_epoch < b_epoch ? -1 : 1;
    for (size_t i = 0; i < sizeof(a->words) / sizeof(a->words[0]); i++) {
        if (a->words[i] != b->words[i])
            return a->words[i] < b->words[i] ? -1 : 1;
    }
    return 0;
}

static inline uint64_t wrapped_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec;
}

static inline bool etag_exists(const struct etag *etag)
{
    return memcmp(etag, &(struct etag){0}, sizeof(*etag)) != 0;
}

static inline uint64_t etag_id(const struct etag *etag)
{
    uint64_t halves[2];

    memcpy(halves, etag->digest, sizeof(halves));
    return (halves[0] ^ halves[1]) + etag->parts;
}

static inline bool fingerprint_matches(const struct fingerprint *known,
                                       const struct fingerprint *found)
{
    return known->id == found->id && known->size == found->size &&
           known->modified_ns == found->modified_ns &&
           (known->changed_ns == 0 || known->changed_ns == found->changed_ns) &&
           (known->details == 0 || found->details == 0 || known->details == found->details);
}

static inline bool item_matches(const struct item *known, const struct item *found)
{
    return known->type == found->type &&
           (known->type == ITEM_ABSENT ||
            fingerprint_matches(&known->fingerprint, &found->fingerprint));
}
