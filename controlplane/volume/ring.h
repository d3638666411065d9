/*
 * A volume's thread: one io_uring for its disk and its clients, a mailbox and a tick. Nothing here
 * is safe on another thread unless it says so.
 */
#pragma once

#include "controlplane/loop/loop.h"

#include <liburing.h>

struct ring;

struct ring_completion {
    void (*done)(struct ring_completion *completion, int result);
};

/* Any may be NULL. They may run before ring_start() has returned. */
struct ring_hooks {
    void (*end_turn)(void *context); /* after each batch of completions and errands */
    void (*tick)(void *context);
    int64_t tick_interval;          /* microseconds */
    void (*stopped)(void *context); /* last of all */
    void *context;
};

/* From any thread. NULL with `error` if the kernel refuses io_uring. */
struct ring *ring_start(struct ring_hooks hooks, GError **error);
/* From any thread. It ends when no operation is out and no errand is left. */
void ring_stop(struct ring *ring);
/* From another thread. Waits for the end. */
void ring_free(struct ring *ring);

/* From any thread. Errands run in order; one posted on the ring's own keeps it from sleeping. */
void ring_post(struct ring *ring, struct errand *errand);
/* From another thread. Waits until the function has run. */
void ring_call(struct ring *ring, void (*function)(void *context), void *context);

/*
 * An entry to fill with io_uring_prep_*(), at once; never NULL. It is submitted at the end of the
 * turn, and `completion` runs once with its result.
 */
struct io_uring_sqe *ring_prepare(struct ring *ring, struct ring_completion *completion);

/* While requests or messages come singly and in quick succession, it polls before it sleeps. */
void ring_count_requests(struct ring *ring, unsigned count);
