/* A replica's line from its primary: it takes the messages in order, and acks once a turn. */
#pragma once

#include "controlplane/volume/mirror.h"
#include "controlplane/volume/mirror/notes.h"
#include "dataplane/chunk_queue.h"

#define FOLLOWER_MALFORMED                                                                        \
    "the primary sent a message that is malformed or out of turn; check that both sites run the " \
    "same version of Spate"

/* What lasts as long as the stream of writes. */
struct following {
    enum {
        FOLLOWER_GREETED, /* it comes to rest, and grows if it has to */
        FOLLOWER_WELCOMED,
        FOLLOWER_STREAMING,
    } phase;
    uint64_t watermark; /* W */
    uint64_t unknown_from;
    bool has_candidates;
    bool is_repairing; /* more repairs may come */

    /* The next message waits for these. */
    uint64_t state_change;
    uint64_t barrier;
    uint64_t size;

    enum {
        SETTLE_NONE,
        SETTLE_QUEUED,
        SETTLE_SYNCING,
        SETTLE_STORING,
    } settle_stage;
    enum settle_purpose settle_purpose;
    uint64_t settle_number; /* of the settling, then of the change of state */

    uint64_t settled;
    uint64_t upkeep;
    struct ack acked;
};

struct follower {
    struct line *line;
    struct hello hello;
    struct chunk_queue inbox; /* bounded by the credit, which is returned as they are taken */
    struct following stream;
    struct copy_status progress;
    char *refusal; /* why the last primary was turned away */
};

/* In the place of the line that it has. */
void follower_attach(struct mirror *mirror, struct line *line, const struct hello *hello);
void follower_drop(struct mirror *mirror, enum line_end end, const char *reason);
/* The same for a line that has ended. */
void follower_lose(struct mirror *mirror);
void follower_note_refusal(struct mirror *mirror, const char *reason);
void follower_advance(struct mirror *mirror);
void follower_acknowledge(struct mirror *mirror);
void follower_destroy(struct follower *follower);

/* follower_notes.c. False if the message is invalid; it has then had no effect. */
bool follower_take(struct mirror *mirror, struct note *note);

/* follower_answers.c: the same for NOTE_LIST, and for the questions about a range. */
bool follower_list(struct mirror *mirror, struct note *note);
bool follower_answer(struct mirror *mirror, struct note *note);
