/* The state of downloads, and the GETs that fill them. One lock guards it all. */
#pragma once

#include "controlplane/store/s3/download.h"

enum {
    OBJECTS_NOTED = 1024
};

/* One call of downloads_read(). */
struct caller {
    GCond changed;
    size_t missing; /* slots that are not full */
};

struct slot {
    struct caller *caller; /* who has claimed it, until it is taken */
    struct fetch *fetch;   /* that is to fill it; NULL once it is full */
    uint8_t *data;         /* the caller's piece, or a buffer */
    size_t filled;
    bool has_buffer;
    bool is_funded; /* the budget has been charged for a buffer */
    bool is_taken;
};

struct download {
    struct downloads *all;
    GList place;
    char *key;
    char *etag; /* NULL until it is known */
    struct fingerprint fingerprint;
    uint64_t origin; /* the offset of slot 0 */
    uint64_t end;
    size_t slot_size;
    uint64_t low;  /* the slots before it are taken */
    uint64_t high; /* none from here on is claimed */
    uint64_t taken;
    size_t claims;
    GQueue fetches;
    int64_t used_at;
    int error;    /* with one, it only waits for its callers and fetches to end */
    bool is_slow; /* its callers have kept a fetch paused */
    size_t ring_size;
    struct slot slots[]; /* a ring, from `low` on */
};

struct fetch {
    struct download *download;
    GList place;
    uint64_t from;
    uint64_t at;
    uint64_t to;
    int64_t begun_at;
    uint64_t got_before; /* by all fetches */
    bool is_paused;
    bool is_cut; /* its end is no failure */
    struct s3_request request;
};

struct read_note {
    uint64_t object; /* a sum of its key and ETag */
    int64_t at;
};

struct downloads {
    struct bucket *bucket;
    struct budget_account *account;
    GMutex lock;
    GCond emptied;
    GQueue list;
    uint64_t bytes_got;
    uint64_t bytes_due; /* that fetches have asked for and not yet got */
    int64_t latency_us; /* the least time to a first byte; 0 before there was one */
    char *etags[OBJECTS_NOTED];
    struct read_note read_lately[OBJECTS_NOTED];
};

static inline struct slot *slot_at(struct download *download, uint64_t index)
{
    return &download->slots[index % download->ring_size];
}

static inline uint64_t slot_offset(const struct download *download, uint64_t index)
{
    return MIN(download->origin + index * download->slot_size, download->end);
}

static inline size_t slot_length(const struct download *download, uint64_t index)
{
    return slot_offset(download, index + 1) - slot_offset(download, index);
}

static inline uint64_t slot_index(const struct download *download, uint64_t offset)
{
    return (offset - download->origin) / download->slot_size;
}

/* For the slots [first, end), which have no fetch. Its request is to be submitted without the lock.
 */
struct fetch *fetch_new(struct download *download, uint64_t first, uint64_t end);

/* Ends it without a failure: callers will plan another for what it leaves. */
void fetch_cut(struct fetch *fetch);

/* Gives back the slot's buffer and what it was charged. */
void slot_release(struct download *download, struct slot *slot);
/* Ends the fetches, and so lets the callers go. */
void download_fail(struct download *download, int error);
/* Frees it if it has failed or is complete, and nothing refers to it. */
void download_settle(struct download *download);
