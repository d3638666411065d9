#include "controlplane/loop/loop.h"

#include "controlplane/loop/timers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/random.h>

enum {
    DEFAULT_WORKERS_LEAST = 4,
    DEFAULT_WORKERS_MOST = 16,
};

struct loop {
    GThread *thread;
    void (*end_turn)(void *context);
    void (*stopped)(void *context);
    void *context;

    pthread_mutex_t seat; /* the thread holds it during a turn */
    void (*look)(void *context, void *argument);
    void *look_argument;
    atomic_bool is_look_due;
    sem_t looked;

    pthread_mutex_t lock; /* guards the mailbox */
    pthread_cond_t posted;
    struct errand *first;
    struct errand **last;
    int posters; /* threads that are still waking the loop */

    GSequence *timers;
    size_t jobs_out;
    bool stopping;
};

struct workers {
    struct loop *loop;
    GThreadPool *pool;
};

int64_t loop_now(void)
{
    return g_get_monotonic_time();
}

uint64_t loop_wall_clock_ns(void)
{
    return (uint64_t)g_get_real_time() * 1000;
}

uint64_t loop_wall_clock_seconds(void)
{
    return (uint64_t)g_get_real_time() / G_USEC_PER_SEC;
}

uint64_t loop_random(void)
{
    uint64_t random;

    if (getrandom(&random, sizeof(random), 0) != sizeof(random))
        g_error("the kernel gives no random numbers");
    return random;
}

GSequence *loop_timers(const struct loop *loop)
{
    return loop->timers;
}

static struct errand *await_errands(struct loop *loop)
{
    int64_t next = timers_next_due(loop);

    pthread_mutex_lock(&loop->lock);

    bool is_idle = !loop->first && !loop->is_look_due;

    if (is_idle && next == TIMERS_NEVER) {
        pthread_cond_wait(&loop->posted, &loop->lock);
    } else if (is_idle && next > loop_now()) {
        struct timespec due = {next / G_USEC_PER_SEC, next % G_USEC_PER_SEC * 1000};

        pthread_cond_clockwait(&loop->posted, &loop->lock, CLOCK_MONOTONIC, &due);
    }

    struct errand *errands = loop->first;

    loop->first = NULL;
    loop->last = &loop->first;
    pthread_mutex_unlock(&loop->lock);
    return errands;
}

static bool is_finished(struct loop *loop)
{
    if (!loop->stopping || loop->jobs_out > 0 || timers_next_due(loop) <= loop_now())
        return false;
    pthread_mutex_lock(&loop->lock);

    bool is_empty = !loop->first;

    pthread_mutex_unlock(&loop->lock);
    return is_empty;
}

static void run_look(struct loop *loop)
{
    loop->look(loop->context, loop->look_argument);
    loop->is_look_due = false;
    sem_post(&loop->looked);
}

static void allow_look(struct loop *loop)
{
    if (loop->is_look_due)
        run_look(loop);
}

static void take_turn(struct loop *loop, struct errand *errands)
{
    struct errand *next;

    allow_look(loop);
    for (struct errand *errand = errands; errand; errand = next) {
        next = errand->next;
        errand->run(errand);
        allow_look(loop);
    }
    for (int64_t now = loop_now(); timers_expire_next(loop, now);)
        allow_look(loop);
    loop->end_turn(loop->context);
}

static void *run_loop(void *context)
{
    struct loop *loop = context;

    while (!is_finished(loop)) {
        struct errand *errands = await_errands(loop);

        pthread_mutex_lock(&loop->seat);
        take_turn(loop, errands);
        pthread_mutex_unlock(&loop->seat);
    }
    loop->stopped(loop->context);
    return NULL;
}

struct loop *loop_start(void (*end_turn)(void *context), void (*stopped)(void *context),
                        void *context)
{
    struct loop *loop = g_new0(struct loop, 1);

    loop->end_turn = end_turn;
    loop->stopped = stopped;
    loop->context = context;
    pthread_mutex_init(&loop->seat, NULL);
    sem_init(&loop->looked, 0, 0);
    pthread_mutex_init(&loop->lock, NULL);
    pthread_cond_init(&loop->posted, NULL);
    loop->last = &loop->first;
    loop->timers = g_sequence_new(NULL);
    loop->thread = g_thread_new("store", run_loop, loop);
    return loop;
}

void loop_stop(struct loop *loop)
{
    loop->stopping = true;
}

void loop_free(struct loop *loop)
{
    g_thread_join(loop->thread);
    while (g_atomic_int_get(&loop->posters) > 0)
        g_thread_yield();
    g_sequence_free(loop->timers);
    pthread_cond_destroy(&loop->posted);
    pthread_mutex_destroy(&loop->lock);
    sem_destroy(&loop->looked);
    pthread_mutex_destroy(&loop->seat);
    g_free(loop);
}

void loop_post(struct loop *loop, struct errand *errand)
{
    errand->next = NULL;
    g_atomic_int_inc(&loop->posters);
    pthread_mutex_lock(&loop->lock);
    *loop->last = errand;
    loop->last = &errand->next;
    pthread_mutex_unlock(&loop->lock);
    /* Outside the lock, or the loop would wake only to wait for it. */
    pthread_cond_signal(&loop->posted);
    g_atomic_int_add(&loop->posters, -1);
}

void loop_call(struct loop *loop, void (*function)(void *context), void *context)
{
    struct awaited_errand call;

    errand_prepare(&call, function, context);
    loop_post(loop, &call.errand);
    errand_await(&call);
}

void loop_begin_look(struct loop *loop, void (*look)(void *context, void *argument), void *argument)
{
    loop->look = look;
    loop->look_argument = argument;
    if (pthread_mutex_trylock(&loop->seat) == 0) {
        run_look(loop);
        pthread_mutex_unlock(&loop->seat);
        return;
    }
    pthread_mutex_lock(&loop->lock);
    loop->is_look_due = true;
    pthread_mutex_unlock(&loop->lock);
    pthread_cond_signal(&loop->posted);
}

void loop_end_look(struct loop *loop)
{
    while (sem_wait(&loop->looked) != 0)
        continue;
}

static void finish_job(struct errand *errand)
{
    struct job *job = CONTAINER_OF(errand, struct job, errand);

    job->loop->jobs_out--;
    job->done(job);
}

static void run_job(void *data, void *unused)
{
    struct job *job = data;

    (void)unused;
    job->work(job);
    loop_post(job->loop, &job->errand);
}

struct workers *workers_new(struct loop *loop, unsigned limit)
{
    struct workers *workers = g_new(struct workers, 1);

    workers->loop = loop;
    workers->pool = g_thread_pool_new(run_job, NULL, (int)limit, false, NULL);
    return workers;
}

void workers_resize(struct workers *workers, unsigned limit)
{
    g_thread_pool_set_max_threads(workers->pool, (int)limit, NULL);
}

void workers_free(struct workers *workers)
{
    g_thread_pool_free(workers->pool, false, false);
    g_free(workers);
}

void workers_submit(struct workers *workers, struct job *job, void (*work)(struct job *job),
                    void (*done)(struct job *job))
{
    *job = (struct job){{.run = finish_job}, workers->loop, work, done};
    workers->loop->jobs_out++;
    g_thread_pool_push(workers->pool, job, NULL);
}

/* Counting the processors reads a file, and this is asked for each key. */
unsigned workers_default(void)
{
    static atomic_uint count;

    if (count == 0) {
        unsigned processors = g_get_num_processors();

        count = CLAMP(processors, DEFAULT_WORKERS_LEAST, DEFAULT_WORKERS_MOST);
    }
    return count;
}
