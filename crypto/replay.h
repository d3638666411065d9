/*
 * Remembers which packet numbers have arrived. Check a packet before opening it, and mark it only
 * once its tag has checked. A zeroed window is empty. One thread at a time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    REPLAY_WORD_BITS = 64,
    REPLAY_WORDS = 2048,
    /* How far a packet may trail the newest: 15 ms of 1500-byte packets at 100 Gbit/s. */
    REPLAY_WINDOW = (REPLAY_WORDS - 1) * REPLAY_WORD_BITS,
};

struct replay_window {
    uint64_t newest;
    uint64_t seen[REPLAY_WORDS]; /* a ring of bits, so that advancing shifts nothing */
};

/* False if `number` was marked, or trails the newest by more than REPLAY_WINDOW. */
bool replay_is_fresh(const struct replay_window *window, uint64_t number);

/* `number` must be fresh. */
void replay_mark(struct replay_window *window, uint64_t number);
