/*
 * Stands in for loop/loop.c. A turn of a loop is an event, and so is a job's work, each after a
 * random delay. A job that yields runs other events on top of its own stack.
 */
#include "tests/sim/sites/threads.h"

#include "controlplane/loop/timers.h"
#include "tests/sim/sites/site.h"
#include "tests/sim/sites/wiretap.h"

enum {
    YIELDS_NESTED_MAX = 4
};

struct loop {
    struct daemon *daemon;
    void (*end_turn)(void *context);
    void (*stopped)(void *context);
    void *context;
    struct errand *first;
    struct errand **last;
    GSequence *timers;
    int64_t next_turn;
    uint64_t head; /* of the oplog, after the last turn */
    size_t jobs_out;
    bool stopping;
    bool ended;
};

struct workers {
    struct loop *loop;
    unsigned limit;
    unsigned busy;
    struct errand *first; /* the jobs that wait */
    struct errand **last;
};

struct shift {
    struct workers *workers;
    struct job *job;
};

static bool in_job;
static unsigned yields;

/* Time passes with each look at the clock, or a timer could start itself again for ever. */
int64_t loop_now(void)
{
    return ++world.now;
}

uint64_t loop_wall_clock_ns(void)
{
    return site_clock_ns(sites.running->site);
}

uint64_t loop_wall_clock_seconds(void)
{
    return loop_wall_clock_ns() / 1000000000;
}

uint64_t loop_random(void)
{
    return roll();
}

GSequence *loop_timers(const struct loop *loop)
{
    return loop->timers;
}

static void append(struct errand ***last, struct errand *errand)
{
    errand->next = NULL;
    **last = errand;
    *last = &errand->next;
}

static void wake(void *context);

static void wake_by(struct loop *loop, int64_t due)
{
    if (due >= loop->next_turn)
        return;
    loop->next_turn = due;
    world_schedule(due - world.now, wake, loop);
}

static void notice_news(struct loop *loop)
{
    const struct steward *steward = loop->context;

    if (!steward->catalog || loop->daemon->is_dead || steward->catalog->totals.head == loop->head)
        return;
    if (loop->head > 0 || steward->catalog->totals.head == 1)
        wiretap_oplog(loop->daemon->site, steward->catalog, loop->head + 1);
    loop->head = steward->catalog->totals.head;
    sites.last_news = world.now;
}

static void take_turn(struct loop *loop)
{
    struct daemon *caller = sites.running;
    struct errand *next = loop->first;

    sites.running = loop->daemon;
    loop->next_turn = TIMERS_NEVER;
    loop->first = NULL;
    loop->last = &loop->first;
    while (next) {
        struct errand *errand = next;

        next = errand->next;
        errand->run(errand);
    }
    for (int64_t now = loop_now(); timers_expire_next(loop, now);)
        continue;
    loop->end_turn(loop->context);
    notice_news(loop);
    loop->ended =
        loop->stopping && loop->jobs_out == 0 && !loop->first && timers_next_due(loop) > world.now;
    if (loop->ended)
        loop->stopped(loop->context);
    else
        wake_by(loop, timers_next_due(loop));
    sites.running = caller;
}

static void wake(void *context)
{
    struct loop *loop = context;

    if (!loop->ended && loop->next_turn <= world.now)
        take_turn(loop);
}

struct loop *loop_start(void (*end_turn)(void *context), void (*stopped)(void *context),
                        void *context)
{
    struct loop *loop = world_allocate(sizeof(*loop));

    *loop = (struct loop){sites.running,
                          end_turn,
                          stopped,
                          context,
                          .last = &loop->first,
                          .timers = g_sequence_new(NULL),
                          .next_turn = TIMERS_NEVER};
    return loop;
}

void loop_stop(struct loop *loop)
{
    loop->stopping = true;
}

void loop_free(struct loop *loop)
{
    g_sequence_free(loop->timers);
}

void loop_post(struct loop *loop, struct errand *errand)
{
    g_assert(!loop->ended);
    append(&loop->last, errand);
    wake_by(loop, world.now + roll_delay(plan.slowest_job / 4));
}

struct call {
    struct errand errand;
    void (*function)(void *context);
    void *context;
};

static void run_call(struct errand *errand)
{
    const struct call *call = CONTAINER_OF(errand, struct call, errand);

    call->function(call->context);
}

void loop_call(struct loop *loop, void (*function)(void *context), void *context)
{
    struct call call = {{.run = run_call}, function, context};

    append(&loop->last, world_copy(&call, sizeof(call)));
    take_turn(loop);
}

static void finish_job(struct errand *errand)
{
    struct job *job = CONTAINER_OF(errand, struct job, errand);

    job->loop->jobs_out--;
    job->done(job);
}

static void start_jobs(struct workers *workers);

static void end_shift(void *context)
{
    g_autofree struct shift *shift = context;

    shift->workers->busy--;
    loop_post(shift->workers->loop, &shift->job->errand);
    start_jobs(shift->workers);
}

static void work(void *context)
{
    struct shift *shift = context;
    struct daemon *caller = sites.running;

    sites.running = shift->workers->loop->daemon;
    in_job = true;
    shift->job->work(shift->job);
    in_job = false;
    sites.running = caller;
    world_schedule(roll_delay(plan.slowest_job), end_shift, shift);
}

static void start_jobs(struct workers *workers)
{
    for (; workers->first && workers->busy < workers->limit; workers->busy++) {
        struct shift shift = {workers, CONTAINER_OF(workers->first, struct job, errand)};

        workers->first = workers->first->next;
        if (!workers->first)
            workers->last = &workers->first;
        world_schedule(roll_delay(plan.slowest_job), work, g_memdup2(&shift, sizeof(shift)));
    }
}

struct workers *workers_new(struct loop *loop, unsigned limit)
{
    struct workers *workers = world_allocate(sizeof(*workers));

    *workers = (struct workers){loop, limit, .last = &workers->first};
    return workers;
}

void workers_resize(struct workers *workers, unsigned limit)
{
    workers->limit = limit;
    start_jobs(workers);
}

void workers_free(struct workers *workers)
{
    (void)workers;
}

void workers_submit(struct workers *workers, struct job *job, void (*work_on)(struct job *job),
                    void (*done)(struct job *job))
{
    *job = (struct job){{.run = finish_job}, workers->loop, work_on, done};
    workers->loop->jobs_out++;
    append(&workers->last, &job->errand);
    start_jobs(workers);
}

unsigned workers_default(void)
{
    return 4;
}

bool threads_in_job(void)
{
    return in_job;
}

void threads_hold(void (*meanwhile)(void))
{
    in_job = false;
    meanwhile();
    in_job = true;
}

void threads_yield(void)
{
    int64_t until = world.now + roll_delay(4 * plan.slowest_job);

    if (!in_job || yields == YIELDS_NESTED_MAX)
        return;
    yields++;
    in_job = false;
    while (world_step(until))
        continue;
    in_job = true;
    yields--;
}
