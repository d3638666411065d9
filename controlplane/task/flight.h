/* The keys that are on their way to one target: taken from the oplog, and not yet acknowledged. */
#pragma once

#include "controlplane/steward/hashing.h"
#include "controlplane/task/tempo.h"

enum flight_stage {
    FLIGHT_UNOFFERED,
    FLIGHT_DESCRIBING, /* in a parcel of offers that is not sent yet */
    FLIGHT_OFFERED,
    FLIGHT_PULLED,    /* its content is asked for, and not all of it is being read yet */
    FLIGHT_SENDING,   /* the rest of its content is being read, or is sent */
    FLIGHT_WITHDRAWN, /* only the acknowledgement is still to come */
};

struct flight {
    struct lane *lane;
    struct record record;
    struct move move; /* its `from` is owned */
    enum flight_stage stage;
    bool is_retry;
    bool was_left_out; /* of a parcel of offers, for lack of room */
    bool is_final;     /* see struct offer */
    bool is_withheld;  /* its content is not pushed, since the target is likely to have it */
    bool sparse;
    bool hashes_head;
    bool end_unknown; /* of the part being read: holes or a base can carry it any distance */
    uint64_t unread;  /* the offset of the next part to read */
    uint64_t sent;
    size_t weight;
    int error; /* the source store's */
    struct hashing *hashing;
    uint64_t sum;            /* the checksum of its data so far, from its start */
    bool is_unproven;        /* the slave says so of what it had already */
    struct recheck *recheck; /* which holds back the last piece of a file that grew */
    struct base_hint base;   /* its `kept` follows what is sent */
    struct patcher *patcher; /* while it goes as a delta */
    GList in_order;
    GList in_stage;
    char key[];
};

struct flights {
    GHashTable *by_number;
    GQueue in_order;  /* all but retries; the first holds the cursor back */
    GQueue unoffered; /* the flights of that stage */
    GQueue pulled;    /* the same, by number, so that all targets read in one order */
    size_t weight;    /* of what is offered */
    uint64_t retries;
    /* Retries count among the parked keys instead. */
    uint64_t keys;
    uint64_t unsent_bytes;

    /* Of deltas: */
    struct tempo tempo;
    size_t index_bytes;
    uint64_t last_round;
    uint64_t last_patched; /* the flight whose turn it was last, if it is a delta; or 0 */
    uint64_t saved_bytes;  /* in the files that have landed */
};

void flights_init(struct flights *flights);
/* Drops every flight. */
void flights_empty(struct flights *flights);
void flights_clear(struct flights *flights);

struct flight *flights_find(const struct flights *flights, uint64_t number);

/* Adds none for a key that was given up, and is about to be forgotten. */
void flight_add(struct lane *lane, const char *key, const struct record *record, bool is_retry);
/* A flight that becomes unoffered again goes first in line. */
void flight_set_stage(struct flight *flight, enum flight_stage stage);
/* The slave asks for all after what it holds, perhaps again. False if that is nonsense. */
bool flight_pull(struct flight *flight, const struct note *want);
/* Of one that is being withdrawn: has its content changed, or could it only not be read just now?
 */
bool flight_is_outdated(const struct flight *flight);
void flight_sent_to(struct flight *flight, uint64_t offset);
void flight_free(struct flight *flight);
/* The same for one that did not land: what it had sent is not done after all. */
void flight_abandon(struct flight *flight);
