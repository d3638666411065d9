/*
 * The one interface to every kind of store.
 *
 * Calls block, run on workers, and may run at the same time. They take batches, and each member of
 * a batch fails apart, with a negative errno. These have a meaning of their own:
 *
 *   -ESTALE     the key no longer has the fingerprint that the caller gave
 *   -ENOMEDIUM  the root is missing, or is not the one that was added; `check` says which
 *   -EINVAL     not a key: `..`, `.`, an empty part, a leading slash, or under `.spate`
 *   -ELOOP      the key's path leads through a symbolic link
 *   -ENOTDIR    the key's path leads through something else that is no directory
 *
 * Between calls a store holds nothing open but staged content and unfinished listings, so an idle
 * store can be unmounted.
 *
 * A *flat* store, a bucket, holds only ITEM_FILE, under any name, and a key beneath another is
 * nothing special. store/forms.h says how what a tree holds looks there. Its errors are in
 * store/errors.h.
 *
 * A *partial* is what a store keeps of a large put that was interrupted, so that a later put of the
 * same key, edition, size and sparseness can go on from there. A store may drop one at any time,
 * and bounds and expires them by itself.
 */
#pragma once

#include "controlplane/store/errors.h"
#include "controlplane/store/item.h"
#include "controlplane/store/lease.h"

#include <glib.h>
#include <stdatomic.h>

enum {
    STORE_PAGE_MAX = 512,
    STORE_RUNS_MAX = 256,
};

/* How a bucket is reached. Each may be NULL. */
struct bucket_access {
    char *endpoint;
    char *region;
    char *profile;
    char *ca_file;
};

struct store_options {
    const char *location;
    struct bucket_access access;
    const char *identity; /* from store_identify() */
    bool accepting;       /* only then is anything written */
    bool writable;        /* users write in it too */
    bool only_look; /* store_identify() makes no bucket and no mark, and its identity is none */
    bool privileged;
    uint64_t keep_seconds; /* as in struct store_config */
    uint64_t keep_every_seconds;
    const atomic_bool *cancelled;  /* may be NULL; once it is set, store_identify() soon gives up */
    const struct lease_term *term; /* no write begins once it has ended; NULL in a single daemon */
    uint64_t member;               /* of a cluster, whose other members write here too; or 0 */
};

enum {
    PUSH_MAX = 64 * 1024 /* content up to this size may ride along with its offer */
};

/* What a flat store may use to save requests. */
enum lookup_aim {
    LOOKUP_EXACT,
    LOOKUP_LISTED,  /* what a listing tells will do; but only an exact look says "absent" */
    LOOKUP_TO_READ, /* `describe` will want it in a moment */
};

struct store_lookup {
    const char *key;
    struct item item; /* ITEM_ABSENT also where the path leads through no directory */
    int error;
    int obstacle; /* for an absent key: 0, or -ELOOP or -ENOTDIR */
    enum lookup_aim aim;
    struct imprint imprint; /* by an exact look at an object */
};

/*
 * A page of a directory's children, in any order. A child that vanished is left out. In a flat
 * store every key is a child of the root, and may come twice if the listing forks.
 */
struct store_page {
    void *cursor;       /* NULL before the first page and after the last */
    GStringChunk *keys; /* the caller's; holds the entries' keys */
    bool types_only;    /* the caller needs no more of each item */
    bool may_fork;      /* the caller lists on several workers */
    void *fork;         /* if so, may be set to a cursor for a part that `cursor` will leave out */
    /*
     * NULL, or the part of a flat store that is wanted: see store/key_stretch.h. It is the same for
     * each page and fork, but that its end may be lowered.
     */
    const struct key_range *within;
    size_t count;
    struct store_lookup entries[STORE_PAGE_MAX];
};

/* All that an offer says of a key, from one unchanged state of it. */
struct store_description {
    const char *key;
    struct item expected;
    bool want_content; /* honoured for a file without holes; a link's target always comes */

    /*
     * A file that is longer than `expected` by now, and has no holes, is described at the expected
     * size and time, without content.
     */
    bool may_grow;

    /* `expected` is from a look just now, so the key can be opened without another. */
    bool is_fresh;
    /*
     * Holes are read as zeros, and a write that began before `expected` was seen is not waited out.
     * For a caller that only compares the content, and looks again if it differs.
     */
    bool is_hasty;
    bool has_content;
    int error;
    uint64_t details; /* of an object, as in its fingerprint */
    struct attributes attributes;
    struct bytes xattrs; /* packed by store/xattrs.h; ACLs are among them */
    struct bytes content;
};

/* Which file to read. */
struct store_reading {
    const char *key;
    struct fingerprint fingerprint;
    bool sparse;
    bool may_grow; /* read the same file up to the fingerprint's size, even if it is longer now */
    bool grew;     /* set if it is; the caller must then show that what it read is intact */

    /* A flat store may fetch these ahead: they will be read next, in pieces of CHUNK_PAYLOAD. */
    const struct store_reading *upcoming;
    size_t upcoming_count;
};

struct store_run {
    uint64_t offset;
    uint32_t length;
};

struct chunk;

/* The span [offset, end) of a file: its runs of data, packed in order, and holes between them. */
struct store_piece {
    uint64_t offset;
    uint64_t end;
    uint8_t *data; /* page-aligned where large */
    size_t length; /* the sum of the runs; for `read`, first the room in `data` */
    size_t run_count;
    struct store_run runs[STORE_RUNS_MAX];
    /* For `write`, if not NULL: holds `data`, and a store may keep a reference. */
    struct chunk *chunk;
};

/* These numbers are stored. */
enum store_op_kind {
    STORE_PUT = 0,       /* a new file, symbolic link or FIFO takes the key */
    STORE_DIRECTORY = 1, /* the key becomes a directory, if it is none, and takes the attributes */
    STORE_LINK = 2,      /* the key becomes another name of `link_key` */
    STORE_ADOPT = 3,     /* the content stays, and takes the attributes */
    STORE_MOVE = 4,      /* what `link_key` holds takes the key and the attributes, and leaves it */
    STORE_REMOVE = 5,    /* the key goes; a directory only if it is empty, else -ENOTEMPTY */
};

enum store_content {
    CONTENT_GIVEN,     /* all of it is in `content` */
    CONTENT_WRITTEN,   /* it follows by `write` and `finish` */
    CONTENT_EXISTING,  /* a copy of what the key holds, which must match `expected` */
    CONTENT_ELSEWHERE, /* a copy of what `link_key` holds, which must match `link_fingerprint` */
};

/* An attempt may have moved a file's ctime, and left its size and mtime alone. */
struct touch {
    bool has_happened;
    uint64_t changed_ns; /* 0: not known */
};

/*
 * One change to one key, from `stage` to `release`. It stays where it is, and one thread at a time
 * uses it, `checkpoint` aside. Every call but `release` passes over an op whose `error` is set.
 */
struct store_op {
    enum store_op_kind kind;
    enum store_content content_from;
    const char *key;
    struct attributes attributes;
    struct bytes xattrs;  /* from a peer: may be malformed */
    struct bytes content; /* needed only during `stage` */
    const char *link_key;
    struct fingerprint link_fingerprint;

    struct item expected;    /* what was judged; anything else found there is kept aside */
    bool keep_displaced;     /* keep it aside even if it is what was judged */
    bool deletes_displaced;  /* see `commit` */
    bool has_xattrs_already; /* of an adoption: a description of `expected` has shown just these */
    /*
     * What a program writes to a file after its name has gone is lost. So `stage` fails with
     * -EAGAIN while one has the file open for writing, and `commit` keeps it aside if one has
     * opened it since.
     */
    bool spares_writers;
    bool clear_path;       /* keep aside a file that stands where a parent must go */
    bool has_bare_parents; /* no attributes will come for them, so they are made with mode 0755 */

    /* Any thread may set it. That ends a copy in `stage`, and a flat store begins no `commit`. */
    atomic_bool is_recalled;
    bool may_land_late; /* set by `commit` under a term: a server has left a write unanswered */
    /* Set by a `commit` that fails: of `expected`, and of a move's file. */
    struct touch key_touch;
    struct touch link_key_touch;
    bool is_half_done; /* it has left more than that, as a crash might */

    bool is_resumable;  /* set by `stage`: it can leave a partial, and its pieces come in order */
    bool keeps_partial; /* `release` leaves one, up to `progress`, unless the op has failed */
    struct edition edition; /* what is to land; with all zeros it leaves no partial */
    /* Of the partial that `stage` found; after `resume`, the caller's. */
    struct checkpoint progress;

    void *staged;       /* the store's */
    struct item landed; /* of a staged put: all but changed_ns; after `commit`: as published */
    char *kept_as;      /* where displaced content went, from the root; the caller g_free()s it */
    unsigned dropped;   /* bits of enum dropped_kind */
    int error;
};

/* Is it a put whose content the store has already? */
static inline bool store_op_copies(const struct store_op *op)
{
    return op->content_from == CONTENT_EXISTING || op->content_from == CONTENT_ELSEWHERE;
}

/* Does it take the content of `link_key` under attributes of its own? */
static inline bool store_op_takes_other_key(const struct store_op *op)
{
    return op->kind == STORE_MOVE || op->content_from == CONTENT_ELSEWHERE;
}

struct store_restored {
    int64_t at; /* the moment that was rebuilt: the last one kept, up to the one asked for */
    uint64_t keys;
    uint64_t bytes;
    unsigned dropped; /* bits of enum dropped_kind: what `to` could not hold */
};

struct store;

struct store_calls {
    void (*close)(struct store *store);
    /* May be NULL. From now on no call waits long for a server. Any thread; does not block. */
    void (*interrupt)(struct store *store);

    /* Is the root there, and the one that was added? Gives the bytes free in it. */
    bool (*check)(struct store *store, uint64_t *free_bytes, GError **error);

    /* Fills the next page. After a failure the cursor is NULL. */
    int (*list)(struct store *store, const char *directory, struct store_page *page);
    void (*abandon_list)(struct store *store, void *cursor);

    void (*stat)(struct store *store, struct store_lookup *lookups, size_t count);

    /*
     * Describes keys in order, packing their xattrs and content one after another into `buffer`,
     * until the next does not fit. Returns how many are done; `*length` is the room, then the bytes
     * used. What is described is a state that the key really had, and any later change will move
     * its fingerprint: a change within the clock's granularity, or a write under way, is waited
     * out. A directory need only be the same directory.
     */
    size_t (*describe)(struct store *store, struct store_description *descriptions, size_t count,
                       uint8_t *buffer, size_t *length);

    /*
     * Reads consecutive pieces of a file from pieces[0].offset on; returns how many, fewer at the
     * file's end. Unless `sparse`, each piece is one run that fills its room or ends the file.
     * Fails unless the fingerprint still held after the last byte was read; from a bucket, that may
     * have been ahead of the call.
     */
    int (*read)(struct store *store, struct store_reading *reading, struct store_piece *pieces,
                size_t count);

    /* Begins every op. A put's content is made, invisible; that fails at once where the content
     * cannot fit. */
    void (*stage)(struct store *store, struct store_op *const *ops, size_t count);
    /*
     * Comes before any `write` if `stage` has found a partial. Takes it up if it is intact, and
     * else clears `progress`. Returns true, after a bounded time, if it must be called again.
     */
    bool (*resume)(struct store *store, struct store_op *op);
    /* Pieces do not overlap. */
    void (*write)(struct store *store, struct store_op *op, const struct store_piece *pieces,
                  size_t count);
    /*
     * Makes what has been written up to `reached`, short of the end, durable, and then records
     * that. A store that keeps whole parts may pass it over. One at a time for an op, but also
     * during its `write` or `finish`. An error means that written bytes were lost; the caller fails
     * the op.
     */
    int (*checkpoint)(struct store *store, const struct store_op *op,
                      const struct checkpoint *reached);
    /* Ends CONTENT_WRITTEN: sets the size and the attributes. */
    void (*finish)(struct store *store, struct store_op *op);

    /* Makes staged content durable, and still invisible. */
    void (*prepare)(struct store *store, struct store_op *const *ops, size_t count);

    /*
     * Applies ops in order, each as a compare-and-swap. Missing parents are made, with
     * PLACEHOLDER_MODE; a parent's mode and time are left as they were. A directory in the way of
     * anything else, and the reverse, is always kept aside. An adoption or a link whose subject has
     * changed fails with -ESTALE; so does a move, and one between a key and a key beneath it.
     *
     * What a removal takes away is deleted content, and goes to the history; but what is not
     * `expected`, or has `keep_displaced`, is kept aside. A removal of nothing succeeds, and makes
     * no parent. With `deletes_displaced`, a change of type is such a removal too: a file in the
     * way of a directory goes to the history, and an empty directory in the way just goes.
     *
     * A flat store applies ops side by side, so no two may name one key. It has no history. A put
     * or a move that finds anything but what is `expected` fails with -ESTALE.
     */
    void (*commit)(struct store *store, struct store_op *const *ops, size_t count);

    /* Makes what `commit` or `recover` did durable, adopted content included. */
    void (*flush)(struct store *store, struct store_op *const *ops, size_t count);

    /* Frees what is staged, published or not, and clears `staged`. */
    void (*release)(struct store *store, struct store_op *const *ops, size_t count);

    /* Drops a key's partials below an edition, or `also_equal` to it. Cheap where there is none. */
    void (*drop_partials)(struct store *store, const char *key, const struct edition *edition,
                          bool also_equal);
    /*
     * May be NULL. Drops the partials of a family's `keys` from leases before `since`, whichever
     * member of a cluster has left them.
     */
    void (*drop_bequests)(struct store *store, const struct key_range *keys, uint64_t family,
                          uint64_t since);

    /*
     * Called before anything is staged, with the ops that may have been under way at a crash; their
     * xattrs, content and `staged` are gone. Finishes putting displaced content away, and removes
     * all litter. A put, link, move or removal that took effect gets `landed`; so does an adoption
     * whose file nobody else has written to. Every other op fails with -ECANCELED, or with
     * the error that kept it from being judged.
     */
    int (*recover)(struct store *store, struct store_op *const *ops, size_t count);

    /* Gives an existing directory its mode and time again, which a crash in `commit` can upset. */
    int (*restore_directory)(struct store *store, const char *key, uint32_t mode,
                             struct timespec modified);

    /* Drops some history and partials that have expired. Returns 1 if more is left to drop. */
    int (*expire)(struct store *store);

    /*
     * Builds the tree beneath `prefix` as it was at `at` (seconds since 1970) in a new directory
     * `to`, while landings go on. Gives up when `cancelled` is set.
     */
    bool (*restore)(struct store *store, const char *prefix, int64_t at, const char *to,
                    const atomic_bool *cancelled, struct store_restored *restored, GError **error);
};

struct store {
    const struct store_calls *calls;
    /* Each operation waits for a server, so every call is best spread thinly over the workers. */
    atomic_bool is_remote;
    bool is_flat;
    /* Set by `check`: `commit` fails with -ESTALE if it expects an absence and finds something. */
    atomic_bool spares_strangers;
    /* The same: it takes `x` and `x/y`, but then lists only one of them. */
    atomic_bool hides_nested;
    uint64_t checkpoint_bytes; /* of data, from one `checkpoint` of an op to the next */
    /* A file this large is worth reading as the base of a delta; 0 if none ever is. */
    uint64_t base_bytes_min;
};

/*
 * Looks at a location that is being added, and readies it if it is to accept: a missing replica is
 * made. Blocks. Gives its canonical form, and the identity by which it will be known again.
 */
bool store_identify(const struct store_options *options, char **canonical, char **identity,
                    GError **error);

#define STORE_VOLUME_PREFIX "volume:"

bool store_is_bucket(const char *location);
/* A volume holds no keys, so it is neither identified nor opened here: see volume/disk/image.h. */
bool store_is_volume(const char *location);
/* The part of a volume's `location` that is the path of its image or device. */
const char *store_volume_path(const char *location);
/* Bounds what all buckets together hold in memory of content on its way in or out. */
void store_set_memory(size_t bytes);

/* Touches nothing, so it neither blocks nor fails. */
struct store *store_open(const struct store_options *options);
