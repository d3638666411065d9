/*
 * One copy of a volume, primary or replica, as a pure state machine: numbering, active regions,
 * epochs, recovery and verifying. It has no thread, socket, file or clock; its host brings those.
 * One thread makes all calls. Callbacks may run inside any call, and do not call back in, except
 * that a request's `done` may submit.
 */
#pragma once

#include "controlplane/volume/disk.h"
#include "controlplane/volume/request.h"

#include <glib.h>

enum {
    MIRROR_TARGETS_MAX = 16,
    MIRROR_TICK_US = 100 * 1000,
};

struct mirror;
/* A primary's view of one replica. It lasts across connections. */
struct mirror_target;
/* A stream to another copy, with the contract of dataplane/stream.h. The host defines it. */
struct line;

enum line_end {
    LINE_OUTAGE,  /* it is worth trying again soon */
    LINE_REFUSED, /* the operator has to act; the reason says how */
};

struct mirror_host {
    struct disk *disk;
    struct chunk_pool *pool;
    const char *name;   /* of the store, for messages */
    size_t backlog_max; /* what an async replica may lag by before it is dropped */
    void *context;
    uint64_t (*random)(void *context);
    void (*send)(struct line *line, struct chunk *message);
    size_t (*room)(struct line *line);
    void (*want_room)(struct line *line, size_t cost); /* answered by mirror_room() */
    size_t (*backlog)(struct line *line);
    void (*consumed)(struct line *line, size_t cost);
    /* The mirror has forgotten the line. What is queued on it may never arrive. */
    void (*close)(struct line *line, enum line_end end, const char *reason);
    /* Whether it is served, or its size, has changed. */
    void (*changed)(void *context);
    /* One printable line for the log: a copy went out or came back, an epoch began. */
    void (*tell)(void *context, bool is_trouble, const char *text);
};

/* `failure` is NULL, or says what failed and what to do; it is valid during the call. */
typedef void mirror_done_fn(void *context, const char *failure);

struct mirror_options {
    bool primary;   /* as configured. A copy whose state says otherwise does nothing, and says so */
    bool overwrite; /* a new replica whose image may hold anything; otherwise it is all zeros */
    int64_t wall_time; /* now, in microseconds since 1970; only for the lag that a status shows */
};

/* NULL with `error` if the state is damaged or of a newer version. It starts by itself. */
struct mirror *mirror_open(const struct mirror_host *host, struct mirror_options options,
                           GError **error);
void mirror_set_backlog_max(struct mirror *mirror, size_t backlog_max);
/* Fails waiting requests and orders, closes its lines, and stops cleanly if the disk allows. */
void mirror_close(struct mirror *mirror, mirror_done_fn *done, void *context);
/* After that, or at any moment to stand for a crash: then it calls nothing and leaks nothing. */
void mirror_free(struct mirror *mirror);

/* Whenever the host has handed over all that it had. Batches and answers go out here. */
void mirror_end_turn(struct mirror *mirror);
/* Every MIRROR_TICK_US or so, with a monotonic time in microseconds. */
void mirror_tick(struct mirror *mirror, int64_t now);

void mirror_submit(struct mirror *mirror, struct volume_request *request);

/*
 * Targets are told apart by `name`, across restarts too. The host adds all of them and sets the
 * number of copies before the first mirror_end_turn(), and later as the tasks change.
 */
struct mirror_target *mirror_add_target(struct mirror *mirror, const char *name, bool async);
void mirror_set_async(struct mirror_target *target, bool async);
void mirror_remove_target(struct mirror_target *target);
/* Writes wait while fewer copies are in sync: the primary and its sync replicas. */
void mirror_set_min_copies(struct mirror *mirror, unsigned copies);

/* The host opens a line to each target that has none, while mirror_status().served. */
void mirror_connect(struct mirror_target *target, struct line *line);
/* A line from a site that the store accepts, whatever this copy's role. */
void mirror_admit(struct mirror *mirror, struct line *line);
/* Takes over the reference. The message is untrusted. */
void mirror_receive(struct mirror *mirror, struct line *line, struct chunk *message);
void mirror_room(struct mirror *mirror, struct line *line);
/* The line ended, could not be made, or the host ends it. The mirror forgets it without close(). */
void mirror_lost(struct mirror *mirror, struct line *line);

/* Orders. Each ends exactly once, durably, and may be given again after a crash. */

/* A primary grows to `size`, and its replicas follow. Nothing shrinks. */
void mirror_grow(struct mirror *mirror, uint64_t size, mirror_done_fn *done, void *context);
/* The new role is stored, and the copy is idle until it is opened in that role. */
void mirror_promote(struct mirror *mirror, bool force, mirror_done_fn *done, void *context);
/* The same. It drains first. `discard` gives up what a newer primary lacks, on a replica too. */
void mirror_demote(struct mirror *mirror, bool discard, mirror_done_fn *done, void *context);

/* Asks all copies to make durable what was answered so far, and returns a mark for that. */
uint64_t mirror_checkpoint(struct mirror *mirror);
/* Whether the replica is consistent and durably holds all up to the mark. */
bool mirror_has_reached(const struct mirror_target *target, uint64_t mark);

/* A record's checksum covers only its block's last write. Elsewhere either copy may be right. */
enum mirror_repair {
    REPAIR_NOTHING,
    REPAIR_PROVEN, /* only what a checksum shows to be wrong is replaced */
    REPAIR_FORCED, /* the primary wins, but for whole blocks that fail their checksums there */
};

struct mirror_verifier {
    /* Ranges come in ascending order. One that `is_left` is not repaired. */
    void (*differs)(void *context, uint64_t offset, uint64_t length, bool is_left);
    void (*progress)(void *context, uint64_t compared_bytes);
    mirror_done_fn *done;
    void *context;
};

/*
 * Compares every piece of a replica that is in sync, while writes go on. A block that fails its own
 * record's checksum on the primary is never copied: a repair mends it from the replica, or else
 * names it in the failure.
 */
void mirror_verify(struct mirror_target *target, enum mirror_repair repair,
                   struct mirror_verifier verifier);
/* No callback follows. */
void mirror_cancel_verify(struct mirror_target *target);

enum copy_role {
    COPY_PRIMARY,
    COPY_REPLICA,
    COPY_FENCED,  /* a primary that has learnt of a newer one, and lacks only `demote --accept` */
    COPY_BLOCKED, /* it holds answered flushes that a newer primary lacks */
    COPY_FAILED,  /* its disk */
};

struct copy_status {
    uint64_t size;
    uint64_t epoch; /* its count; 0 before the first */
    uint64_t epoch_id;
    uint64_t watermark;
    bool consistent;
    /* Of the recovery that runs, or the last one. */
    uint64_t candidate_bytes;
    uint64_t checked_bytes;
    uint64_t repaired_bytes;
};

/* Texts are printable, NULL if all is well, and valid until the next call on the mirror. */
struct mirror_status {
    enum copy_role role;
    struct copy_status copy;
    uint64_t sequence; /* the last write's */
    unsigned active_regions;
    unsigned copies_in_sync;
    bool served;
    bool writes_wait; /* for more copies */
    bool connected;   /* a replica: to its primary */
    bool promotable;  /* a replica: without force */
    const char *reason;
};

enum mirror_target_state {
    TARGET_OUT,
    TARGET_RECOVERING,
    TARGET_IN_SYNC, /* an async one may lag all the same */
};

struct mirror_target_status {
    enum mirror_target_state state;
    struct copy_status copy;
    uint64_t pending_bytes; /* an estimate while it is out */
    int64_t lag;            /* the age of the oldest write that it lacks, in microseconds */
};

struct mirror_status mirror_status(const struct mirror *mirror);
struct mirror_target_status mirror_target_status(const struct mirror_target *target);
