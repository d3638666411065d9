/*
 * The frame of one simulated run: virtual time, events, chance, the trace and the outcome. There is
 * one world at a time, since the product's calls that lead here carry no context.
 */
#pragma once

#include "controlplane/loop/loop.h"

enum {
    WORLD_TALLIES = 64
};

struct world {
    int64_t now; /* microseconds */
    bool tracing;
    uint64_t digest;                 /* of all that has happened */
    char *failure;                   /* the first */
    uint64_t tallies[WORLD_TALLIES]; /* each simulation says what they count */
};

extern struct world world;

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
