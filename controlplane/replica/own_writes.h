/*
 * Keeps a writable store from minting what Spate itself lands there. From the start of a landing
 * until the catalog has it, a look at what it touches says nothing: at its keys, at the other names
 * of its files, and beneath a directory that it displaces. On the steward's thread.
 */
#pragma once

#include "controlplane/replica/arrival.h"

enum hidden {
    HIDDEN_NOT,
    HIDDEN_THEN, /* while the look was out */
    HIDDEN_STILL,
};

struct own_writes;
/* What one landing touches. */
struct touched;

struct own_writes *own_writes_new(struct steward *steward);
void own_writes_free(struct own_writes *writes);

/*
 * Comes before the landing's intent is committed. A file and a key beneath its name never land at
 * once: the second of them is moved from `arrivals` to `later`, to wait for a landing's end.
 */
struct touched *own_writes_begin(struct own_writes *writes, GPtrArray *arrivals, GPtrArray *later);
/* Comes once the catalog has it all. Has it all looked at, for what users did meanwhile. */
void own_writes_end(struct own_writes *writes, struct touched *touched);
/* A mode that is set under one name of the inode `file` shows under all of them. */
void own_writes_note_mode(struct catalog *catalog, uint64_t file, uint32_t file_mode);
/* Runs `errand` when the next landing ends. One must be under way. */
void own_writes_await(struct own_writes *writes, struct errand *errand);

/* These two take a store that is not writable, too. `since` is the clock before the look. */
uint64_t own_writes_clock(const struct own_writes *writes);
enum hidden own_writes_hide(const struct steward *steward, const char *key,
                            const struct item *found, uint64_t since);
