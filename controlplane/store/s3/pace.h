/* How many requests a server is given at once, and when one is tried again. Times are in µs. */
#pragma once

#include "controlplane/store/s3/outcome.h"

struct pace {
    unsigned shares; /* this is one of so many that ask the same server */
    unsigned most;
    unsigned reach;      /* grows while the server keeps up, as each connection costs a handshake */
    double window;       /* what throttling has left */
    int64_t cut_at;      /* when that last fell */
    int64_t quickest[2]; /* of reads and of writes; 0 until there has been one */
    int64_t answered_at;
    bool is_down; /* a request has given up on it since then, so others need not try as long */
};

/* What has become of one request so far. */
struct tries {
    int64_t first_at;
    int64_t last_at; /* when its last attempt began */
    unsigned failures;
    unsigned timeouts;
    unsigned throttles;
};

void pace_init(struct pace *pace, unsigned shares, unsigned most);
/* For small requests, and apart from them for large uploads. */
unsigned pace_limit(const struct pace *pace);
/* A small request has succeeded in that time, perhaps while others wait their turn. */
void pace_measure(struct pace *pace, bool is_write, int64_t took, bool others_wait);
/* Notes the end of an attempt, one of `running`. Returns the wait before the next, or -1. */
int64_t pace_note(struct pace *pace, struct tries *tries, enum outcome outcome, unsigned running,
                  int64_t patience, int64_t now);
/* Whether one that was throttled or timed out counts toward the limit while it waits. */
bool pace_keeps_place(const struct tries *tries);
/* Whether the server has answered nothing at all since the request was first sent. */
bool pace_is_silent(const struct pace *pace, const struct tries *tries);
