/*
 * How far a consumer has been read, and whether the stream has dropped anything before that. The
 * server does not say: its consumer passes over what has gone without a word.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* All zero before anything is known. */
struct nats_progress {
    int64_t consumer_made; /* nanoseconds since 1970 */
    uint64_t next;         /* the sequence after the highest that has come */
    /* Sequences that did not come: of other subjects, yet to be delivered again, or dropped. */
    uint64_t first_skipped; /* 0: none */
    uint64_t last_skipped;
    uint64_t stream_end; /* the sequence after the last, at the previous survey */
    bool takes_all_subjects;
    bool has_newest; /* the last message to come was the highest so far */
};

/* What the server says of the consumer, and after that of the stream. */
struct nats_survey {
    int64_t consumer_made;
    bool is_consumer_new; /* the feed has just had to make it */
    bool takes_all_subjects;
    bool is_drained; /* nothing waits to be delivered or acknowledged */
    uint64_t acknowledged;
    uint64_t first;
    uint64_t last;
    bool drops_acknowledged; /* the stream's retention is by interest, or a work queue's */
};

enum nats_loss {
    NATS_LOST_NOTHING,
    NATS_LOST_THE_PAST, /* it has only begun */
    NATS_LOST_CONSUMER,
    NATS_LOST_MESSAGES,
};

/* What is no position of this version's gives all zero. */
struct nats_progress nats_progress_decode(GBytes *position);
GBytes *nats_progress_encode(const struct nats_progress *progress);

/* Every message below this sequence has come, is of another subject, or was reported as lost. */
uint64_t nats_progress_floor(const struct nats_progress *progress);

enum nats_loss nats_progress_take(struct nats_progress *progress, uint64_t sequence,
                                  bool follows_on);
enum nats_loss nats_progress_survey(struct nats_progress *progress,
                                    const struct nats_survey *survey);
