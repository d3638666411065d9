/*
 * A master's end of a verify, on its steward's thread.
 *
 *   party.c     deals with one target
 *   sweep.c     takes the source's keys, and those that only a target has
 *   inquiry.c   looks at keys, here and at targets at the same time
 *   suspects.c  looks again at what seemed wrong, and repairs it
 *   pairing.c   says which of a target's keys stands for which of the source's
 *   scope.c     says which keys are this member's, in a cluster
 *   verdict.c   says what a difference means
 *   findings.c  counts, and tells the operator
 */
#pragma once

#include "controlplane/steward/sideline.h"
#include "controlplane/verify/sheet.h"
#include "controlplane/verify/verify.h"

struct target;

enum finding {
    FINDING_EQUAL,
    FINDING_MISSING,
    FINDING_DIFFERENT,
    FINDING_EXTRA,
    FINDING_ERROR,
    FINDING_PENDING,
    FINDING_REPAIRED,
    FINDING_MOVED,
    FINDINGS,
};

/* One target's part. */
struct party {
    struct audit *audit;
    size_t index;
    char *name;
    uint64_t route;
    struct exchange exchange;
    bool welcomed;
    struct pairing pairing; /* once it has welcomed */
    bool listed;
    char *failure; /* once it is set, nothing more is done */

    GHashTable *requests; /* struct request, by number */
    size_t page_count;    /* unanswered */
    GQueue pages;         /* not yet begun */
    struct suspects *suspects;

    uint64_t keys;
    uint64_t bytes;
    uint64_t counts[FINDINGS];
};

/* Its jobs hold references, and find it closed if it ended meanwhile. */
struct audit {
    struct sideline sideline;
    struct steward *steward;
    struct verify_request request; /* without the task's name and the keys */
    GArray *keys;                  /* NULL for all, as in a single daemon */
    GArray *held;                  /* those of `keys` that have been held all along */
    bool has_lost_keys;
    struct proof_key key; /* of all its digests */
    /* With `keys`. A member's catalog has only its own, so the store is asked about the others'. */
    struct {
        struct job job;
        bool is_begun;
        bool is_done;
        bool shows_content;
    } glance;
    struct timer pump;
    struct workers *workers;
    atomic_bool closed;
    char *failure;

    uint64_t check;    /* a ticket of the store's health */
    struct tour *tour; /* NULL until every target has answered or failed */
    size_t sweeps;     /* first looks under way */
    uint64_t last_request;

    json_t *findings;
    json_t *files;
    struct timer teller;
    bool awaits_resume;

    size_t party_count;
    struct party parties[];
};

/* What a target has yet to answer. `answered` takes over the sheet; NULL if none will come. */
struct request {
    uint64_t number;
    enum sheet_kind answer_kind;
    size_t count;
    void (*answered)(void *context, struct party *party, struct sheet *answer);
    void *context;
};

struct audit *audit_ref(struct audit *audit);
void audit_unref(struct audit *audit);
/* Looks whether it goes on. Without all of its keys it fails, since it would misjudge them. */
bool audit_is_live(struct audit *audit);
void audit_wake(struct audit *audit);
/* Ends it all at the next turn if the error is that of the source's root; or after a check, its
 * server's. */
void audit_note_error(struct audit *audit, int error);

void party_init(struct party *party, struct audit *audit, const struct target *target);
/* Ends its stream and its requests. May be repeated. */
void party_close(struct party *party);
void party_clear(struct party *party);

/* Of a live party. Good until the end of the turn. */
struct target *party_target(const struct party *party);
/* Looks whether the party is still at work, which it is not once its task has changed. */
bool party_is_live(struct party *party);
void party_fail(struct party *party, const char *reason);
/* Numbers the sheet, and sends it. */
void party_ask(struct party *party, struct sheet *sheet,
               void (*answered)(void *context, struct party *party, struct sheet *answer),
               void *context);
/* May it be given more keys? */
bool party_has_room(const struct party *party);
