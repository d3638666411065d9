/* A primary's lines to its replicas: greeting, the stream of writes, acks, and going out. */
#pragma once

#include "controlplane/volume/mirror/copy.h"

enum target_phase {
    PHASE_OUT,
    PHASE_CONNECTED,
    PHASE_GREETING,
    PHASE_REPAIRING, /* from here on it is sent every write */
    PHASE_FINISHING, /* it has been sent every repair */
    PHASE_IN_SYNC,
};

struct mirror_target {
    struct mirror *mirror;
    char *name;
    uint64_t key;
    bool async;
    struct line *line;
    enum target_phase phase;
    int64_t heard_at;

    /* Of this line. */
    uint64_t copy;
    struct ack sent; /* what its ack will be once it has done all that it was sent */
    struct ack heard;
    uint64_t recovered_by; /* the NOTE_SETTLE that ends its recovery */
    bool wants_room;
    struct survey *survey;
    struct verification *verification;

    /* For status. */
    struct copy_status status;
    uint64_t repairs_taken; /* of `status.repaired_bytes`, those that have arrived; an estimate */
    uint64_t holds;         /* every write up to this one */
    struct write_sample first_lacking;
    uint64_t unrecovered_bytes; /* what a recovery had left when it was cut short */
};

/* Whether answers wait for it. */
bool target_is_awaited(const struct mirror_target *target);
/* Takes over the reference. It goes behind any repair that is still being read. */
void target_send(struct mirror_target *target, struct chunk *message);
/* The same, at once. */
void target_transmit(struct mirror_target *target, struct chunk *message);
/* Returns what `heard.settled` will be when it is done. */
uint64_t target_settle(struct mirror_target *target, enum settle_purpose purpose);
void target_drop(struct mirror_target *target, enum line_end end, const char *reason);
/* The same for a line that has ended. */
void target_lose(struct mirror_target *target, const char *reason);
/* The caller keeps the message. */
void target_receive(struct mirror_target *target, struct chunk *message);
void target_destroy(struct mirror_target *target);

struct mirror_target *targets_find(const struct mirror *mirror, const struct line *line);
unsigned targets_copies_in_sync(const struct mirror *mirror);
/* The least `applied` and `flushed` among those that answers wait for. */
struct ack targets_reached(const struct mirror *mirror);
/* Whether a sync replica needs time to catch up. */
bool targets_hold_back_writes(const struct mirror *mirror);
/* Takes over the reference. */
void targets_send_write(struct mirror *mirror, struct chunk *message);
void targets_send_flush(struct mirror *mirror);
void targets_drop_all(struct mirror *mirror, enum line_end end, const char *reason);
void targets_advance(struct mirror *mirror);
void targets_tick(struct mirror *mirror);
