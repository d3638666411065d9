/*
 * A store's thread: a mailbox, timers, and jobs that go out to workers and come back. All that the
 * replication code knows of threads and of time is here.
 */
#pragma once

#include "controlplane/loop/errand.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define MILLISECONDS(count) ((int64_t)(count)*1000)
#define SECONDS(count) (MILLISECONDS(count) * 1000)

struct loop;
struct workers;

struct timer {
    struct loop *loop;
    void (*expire)(void *context);
    void *context;
    int64_t due;
    GSequenceIter *place; /* NULL unless it is running */
};

/* `work` runs on a worker, and then `done` on the loop, exactly once. */
struct job {
    struct errand errand;
    struct loop *loop;
    void (*work)(struct job *job);
    void (*done)(struct job *job);
};

/* `end_turn` runs whenever the loop has done what was due, and `stopped` last of all. */
struct loop *loop_start(void (*end_turn)(void *context), void (*stopped)(void *context),
                        void *context);
/* On the loop: it ends when no job is out and no timer is due. */
void loop_stop(struct loop *loop);
/* Waits for the end. */
void loop_free(struct loop *loop);

/* From other threads. loop_call() waits until the function has run. */
void loop_post(struct loop *loop, struct errand *errand);
void loop_call(struct loop *loop, void (*function)(void *context), void *context);

/*
 * From the control thread, one at a time: runs `look` with the loop's context, ahead of all that
 * waits. It runs here and now if the loop is between turns, and else after the errand or timer at
 * hand. So it must start no timer and post nothing. loop_end_look() waits until it has run.
 */
void loop_begin_look(struct loop *loop, void (*look)(void *context, void *argument),
                     void *argument);
void loop_end_look(struct loop *loop);

/* All that follows is called on the loop. Times are in microseconds. */
int64_t loop_now(void);
uint64_t loop_wall_clock_ns(void);
uint64_t loop_wall_clock_seconds(void);
uint64_t loop_random(void);

void timer_init(struct timer *timer, struct loop *loop, void (*expire)(void *context),
                void *context);
/*
 * Expires within `delay`: a timer that is due sooner stays so. With no delay it runs once the
 * mailbox has been gone through, which is how work is gathered into batches.
 */
void timer_start(struct timer *timer, int64_t delay);
void timer_stop(struct timer *timer);

/* The next in a series of doubling pauses. */
int64_t back_off(int64_t *pause, int64_t shortest, int64_t longest);

/* Runs up to `limit` jobs at once. Threads come and go, so a stuck store holds up no other. */
struct workers *workers_new(struct loop *loop, unsigned limit);
void workers_resize(struct workers *workers, unsigned limit);
/* Jobs that were submitted still run. */
void workers_free(struct workers *workers);
void workers_submit(struct workers *workers, struct job *job, void (*work)(struct job *job),
                    void (*done)(struct job *job));
unsigned workers_default(void);
