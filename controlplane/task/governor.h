/*
 * Decides whether, and how hard, to compress for one target. Pure: it is told what held the target
 * back in each short period in which there was something to send. Times are in microseconds.
 */
#pragma once

#include "controlplane/config/config.h"
#include "dataplane/compression.h"

enum bottleneck {
    BOTTLENECK_LINK, /* or a limit */
    BOTTLENECK_COMPRESSION,
    BOTTLENECK_OTHER,
};

struct period {
    int64_t length;
    int64_t round_trip;
    int64_t least_round_trip;
    uint64_t delivered; /* bytes, as they were sent */
    enum bottleneck bottleneck;
    bool is_limited; /* by a rate limit */
    bool was_curbed; /* by governor_backlog_max() */
};

/* Bytes in a time, of which the older part fades. */
struct pace {
    double bytes;
    int64_t time;
};

struct governor {
    enum compress_choice choice;
    unsigned cores; /* that compression may count on */
    bool is_on;

    /* The recent time under each bottleneck. */
    struct pace link;
    struct pace compression; /* in plain bytes */
    int64_t round_trip;
    int64_t link_streak;
    int64_t
        doubt; /* how much longer a near link that was fast may seem slow, and not be believed */
    int64_t compression_time;
    int64_t other_time;

    int64_t patience; /* with compression as the bottleneck */
    int64_t rest;     /* before it may go on again */
    int64_t trial_left;
    uint64_t trial_delivered;

    double ratio;      /* of plain to sent bytes */
    unsigned failures; /* parcels in a row that did not shrink */
    int64_t next_try;  /* the time until another may be tried then */
};

void governor_init(struct governor *governor, enum compress_choice choice, unsigned cores);

void governor_observe(struct governor *governor, const struct period *period);
/* A parcel of `plain` bytes will be sent as `packed` bytes. */
void governor_learn(struct governor *governor, size_t plain, size_t packed);

/* Is the next parcel worth a job? Not every one is, while none shrinks and they follow quickly. */
bool governor_allows_try(struct governor *governor);

/*
 * The greatest effort that keeps up with the link; or at which the `waiting` plain bytes are done
 * well before the link has sent its `backlog`, a round trip of which is on its way already.
 */
enum compression_effort governor_effort(const struct governor *governor, size_t backlog,
                                        size_t waiting);

/* What is queued stays as it is. So until the link has shown its pace, little may be queued. */
size_t governor_backlog_max(const struct governor *governor);
