/*
 * A feed says that a key may have changed. It is only a hint, and the store is the truth, so a hint
 * that comes twice or needlessly is harmless. A feed that may have missed something says so, and a
 * scan mends the gap.
 */
#pragma once

#include "controlplane/config/config.h"

/* The events that an outside feed has brought. */
struct feed_counts {
    _Atomic uint64_t taken;
    _Atomic uint64_t ignored; /* tests, reads, and those of other buckets and folders */
    _Atomic uint64_t malformed;
};

enum {
    FEED_BATCH_KEYS_MAX = 8192,
    FEED_UNKEPT_MAX = 8, /* batches that a feed has given and that are not yet kept */
};

/* What an outside oplog has said, and how far it has been read. */
struct feed_batch {
    GPtrArray *keys;  /* may be empty */
    GBytes *position; /* covers these keys and all before; NULL if the server keeps it */
    uint64_t ticket;  /* grows */
    bool is_doubted;  /* a target may hold anything under them, so they need new versions */
    bool is_behind;   /* the server has thousands of events more to give at once */
};

/* These run on any thread. They must not block. */
struct feed_listener {
    /*
     * Takes over an array of keys. A name that came or went brings its parent's key soon after. Of
     * a directory that came, went or moved, only its own key is given. A rename gives the new key
     * right before the old one, in the same array.
     */
    void (*hint)(void *context, GPtrArray *keys);
    /* Something may have been missed, or feed_state() has changed. `overflow`: a queue was full. */
    void (*gap)(void *context, bool overflow);
    /* Every change made before that feed_flush() has been hinted, or is covered by a gap. */
    void (*flushed)(void *context, uint64_t ticket);
    void *context;
    struct feed_counts *counts; /* a directory needs none */

    /*
     * An outside oplog's, in place of `hint`. Takes over the batch's keys and position, which are
     * committed together, and with any gap that came before. feed_kept() follows.
     */
    void (*keep)(void *context, struct feed_batch batch);
    /*
     * The last that was kept from this very feed, or NULL; valid during feed_open(). An outside
     * oplog is not scanned for when it opens: it reports a gap unless it goes on from here.
     */
    GBytes *position;
};

struct feed_state {
    const char *name; /* static: as --feed names it, or "scan" where there is no feed */
    bool sees_all;    /* then one scan that begins after the last gap leaves nothing unknown */
    uint64_t
        doubts;   /* grows when a change may have been missed that only a waiter should scan for */
    char *reason; /* why not, and what to do: printable, for the caller to g_free(); or NULL */
    uint64_t stirs; /* the same as doubts, where all that may have been missed is a new ctime */
    bool is_live;   /* an outside feed that is being heard */
};

struct feed;

/* Does it give batches, and go on where it was? Known once feed_open() has returned. */
bool feed_is_oplog(const struct feed *feed);

/* Blocks, and never fails: what cannot be followed gives a feed that sees nothing and says why. */
struct feed *feed_open(const struct store_config *store, struct feed_listener listener);
/* Blocks. When it returns the listener is not running, and never will be again. */
void feed_close(struct feed *feed);

/* Comes before each listing of a directory, the root too. On any worker; it may block. */
void feed_watch(struct feed *feed, const char *directory);

/* These do not block. Tickets grow, and one `flushed` may answer several. */
void feed_flush(struct feed *feed, uint64_t ticket);
/* All batches up to this one are durable. */
void feed_kept(struct feed *feed, uint64_t ticket);
/* A look has found a new file under this key, so it will be known what else it was a name of. */
void feed_seen(struct feed *feed, const char *key);
/*
 * Reads a message that was sent to the feed, and adds to `keys` those that it names; they are not
 * hinted. False if the feed takes no such message. One thread at a time.
 */
bool feed_receive(struct feed *feed, struct bytes message, GPtrArray *keys);
struct feed_state feed_state(struct feed *feed);
