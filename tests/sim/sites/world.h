/*
 * The frame of one simulated run: virtual time, events, chance, the trace and the outcome. There is
 * one world at a time, since the product's calls that lead here carry no context.
 */
#pragma once

#include "controlplane/steward/loop.h"

/* What a full run must have met with, or it proves less than it seems to. */
enum tally {
    TALLY_LANDED,
    TALLY_ADOPTED,
    TALLY_DUPLICATE,
    TALLY_NEWER,
    TALLY_NEWER_AND_DIFFERENT,
    TALLY_WITHDRAWN,
    TALLY_FAILED,
    TALLY_NOT_EMPTY,
    TALLY_QUERY_LINEAGE,
    TALLY_QUERY_OVERWRITTEN,
    TALLY_DIGEST,
    TALLY_PULL,
    TALLY_RESUMED,
    TALLY_PATCH,
    TALLY_SUMS,
    TALLY_REWOUND,
    TALLY_MOVE,
    TALLY_LINK,
    TALLY_REMOVAL,
    TALLY_KEPT_AS_JUDGED,
    TALLY_KEPT_UNFORESEEN,
    TALLY_KEPT_IN_THE_WAY,
    TALLY_RECOVERED,
    TALLY_CRASH_STAGING,
    TALLY_CRASH_PREPARING,
    TALLY_CRASH_PUBLISHING,
    TALLY_CRASH_FLUSHING,
    TALLY_CRASH_RELEASING,
    TALLY_CRASH_CHECKPOINTING,
    TALLY_CRASH_RECOVERING,
    TALLY_KILL,
    TALLY_POWER_CUT,
    TALLY_STOP,
    TALLY_CATALOG_LOST,
    TALLY_CATALOG_ROLLED_BACK,
    TALLY_SITE_ROLLED_BACK,
    TALLY_PARTITION,
    TALLY_CLOCK_JUMP,
    TALLY_GAP,
    TALLY_AIMED_WRITE,
    TALLY_HAND_MADE,
    TALLY_WAIT_CHECKED,
    TALLIES,
};

struct world {
    int64_t now; /* microseconds */
    bool tracing;
    uint64_t digest; /* of all that has happened */
    char *failure;   /* the first */
    uint64_t tallies[TALLIES];
};

extern struct world world;

const char *tally_name(enum tally tally);

/* Tallies add up over runs. */
void world_begin(uint64_t seed, bool tracing);
void world_end(void);

/* Zeroed memory that lasts until world_end(), so that a late event never finds it freed. */
void *world_allocate(size_t size);
void *world_copy(const void *data, size_t size);

/* Events that are due at the same time run in the order in which they were scheduled. */
void world_schedule(int64_t delay, void (*run)(void *context), void *context);
/* Runs the next event, if one is due by `until`. */
bool world_step(int64_t until);
/* Ends early at a failure. */
void world_run_for(int64_t duration);

uint64_t roll(void);
/* From 0 to `count` - 1. */
unsigned roll_below(unsigned count);
bool roll_percent(unsigned percent);
/* Up to `longest`, and as often short as long: each power of two is as likely as any other. */
int64_t roll_delay(int64_t longest);

void world_absorb(const void *data, size_t length);
/* `who` is a site's name, or "". */
void trace(const char *who, const char *format, ...) G_GNUC_PRINTF(2, 3);
void world_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);
