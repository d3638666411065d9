#include "controlplane/volume/ring.h"

#include "controlplane/base/error.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    SUBMISSIONS = 512,
    COMPLETIONS = 4096, /* the kernel keeps any more aside */
    /* A busy thread submits and waits in one call, and lets that count as iowait. */
    BUSY_PAUSE_US = 2000,
    BUSY_WAIT_MAX_US = 10000,
    IDLE_WAIT_MAX_US = 60 * G_USEC_PER_SEC,
    FEATURE_NO_IOWAIT = 1 << 17, /* these two are from Linux 6.15 */
    ENTER_NO_IOWAIT = 1 << 7,
    RETRY_US = 1000,
    LINGER_US = 200,
    /* After a turn with more requests than this it does not linger, and lets batches form. */
    FEW_REQUESTS = 2,
    BATCHING_US = 10000,
};

struct ring {
    struct io_uring uring;
    struct ring_hooks hooks;
    GThread *thread;
    GAsyncQueue *started; /* gets the ring once `failure` is known */
    int failure;
    size_t operations_out;
    int64_t next_tick;
    int64_t batches_until;
    unsigned requests; /* in this turn */
    bool is_busy;
    bool lingers;
    bool hears_doorbell;

    /* Shared with other threads. */
    int doorbell;
    _Atomic(struct errand *) mailbox; /* the newest first */
    atomic_bool asleep;
    atomic_bool stopping;
    atomic_int visitors; /* threads that may yet ring the doorbell */
};

static _Thread_local struct ring *own_ring;

/* Stands for the doorbell in the completion queue. */
static struct ring_completion doorbell_mark;

static void check_entry(int result)
{
    if (result == -EAGAIN || result == -ENOMEM)
        g_usleep(RETRY_US);
    else if (result < 0 && result != -ETIME && result != -EINTR && result != -EBUSY)
        g_error("io_uring failed: %s", g_strerror(-result));
}

static struct io_uring_sqe *take_entry(struct ring *ring, struct ring_completion *completion)
{
    struct io_uring_sqe *entry;

    while (!(entry = io_uring_get_sqe(&ring->uring)))
        check_entry(io_uring_submit(&ring->uring));
    io_uring_sqe_set_data(entry, completion);
    return entry;
}

struct io_uring_sqe *ring_prepare(struct ring *ring, struct ring_completion *completion)
{
    ring->operations_out++;
    return take_entry(ring, completion);
}

void ring_count_requests(struct ring *ring, unsigned count)
{
    ring->requests += count;
}

static void wake(struct ring *ring)
{
    if (atomic_load(&ring->asleep) && atomic_exchange(&ring->asleep, false))
        eventfd_write(ring->doorbell, 1);
}

void ring_post(struct ring *ring, struct errand *errand)
{
    bool is_visitor = own_ring != ring;

    if (is_visitor)
        atomic_fetch_add(&ring->visitors, 1);
    errand->next = atomic_load_explicit(&ring->mailbox, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&ring->mailbox, &errand->next, errand))
        continue;
    if (is_visitor) {
        wake(ring);
        atomic_fetch_sub(&ring->visitors, 1);
    }
}

void ring_stop(struct ring *ring)
{
    atomic_fetch_add(&ring->visitors, 1);
    atomic_store(&ring->stopping, true);
    wake(ring);
    atomic_fetch_sub(&ring->visitors, 1);
}

static bool is_finished(struct ring *ring)
{
    return atomic_load(&ring->stopping) && ring->operations_out == 0 &&
           !atomic_load(&ring->mailbox);
}

static void run_errands(struct ring *ring)
{
    struct errand *oldest = NULL;
    struct errand *next;

    for (struct errand *errand = atomic_exchange(&ring->mailbox, NULL); errand; errand = next) {
        next = errand->next;
        errand->next = oldest;
        oldest = errand;
    }
    for (struct errand *errand = oldest; errand; errand = next) {
        next = errand->next;
        errand->run(errand);
    }
}

static void run_completions(struct ring *ring)
{
    struct io_uring_cqe *event;

    for (unsigned left = io_uring_cq_ready(&ring->uring);
         left > 0 && io_uring_peek_cqe(&ring->uring, &event) == 0; left--) {
        struct ring_completion *completion = io_uring_cqe_get_data(event);
        int result = event->res;
        bool has_more = event->flags & IORING_CQE_F_MORE;

        io_uring_cqe_seen(&ring->uring, event);
        if (completion == &doorbell_mark) {
            ring->hears_doorbell = has_more;
        } else {
            ring->operations_out--;
            completion->done(completion, result);
        }
    }
}

/*
 * Not in poll(), which can hear of a deferred completion 10 to 20 ms late. The last call is made
 * by hand, since older versions of liburing cannot keep a wait for a silent socket out of iowait.
 */
static void wait_for_completion(struct ring *ring, int64_t longest)
{
    struct __kernel_timespec timeout = {longest / G_USEC_PER_SEC, longest % G_USEC_PER_SEC * 1000};
    struct io_uring_getevents_arg argument = {.ts = (uintptr_t)&timeout};
    struct io_uring_cqe *event;

    if (ring->is_busy || !(ring->uring.features & FEATURE_NO_IOWAIT)) {
        check_entry(io_uring_submit_and_wait_timeout(&ring->uring, &event, 1, &timeout, NULL));
        return;
    }
    check_entry(io_uring_submit(&ring->uring));
    check_entry(io_uring_enter2(ring->uring.ring_fd, 0, 1,
                                IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG | ENTER_NO_IOWAIT,
                                (sigset_t *)&argument, sizeof argument));
}

/* Whoever posts after `asleep` is set sees it, and whatever was posted before is seen here. */
static bool may_sleep(struct ring *ring)
{
    if (atomic_load(&ring->mailbox))
        return false;
    atomic_store(&ring->asleep, true);
    return !atomic_load(&ring->mailbox) && !is_finished(ring);
}

/*
 * Waking an idle processor takes longer than handling a small write. So in a quick exchange the
 * thread looks for work for a while, and gives way to any other. True if some has come.
 */
static bool linger(struct ring *ring, int64_t until)
{
    struct io_uring_cqe *event;

    check_entry(io_uring_submit(&ring->uring));
    while (!atomic_load(&ring->mailbox) && io_uring_peek_cqe(&ring->uring, &event) != 0) {
        if (g_get_monotonic_time() >= until)
            return false;
        sched_yield();
    }
    return true;
}

/* Returns the time afterwards. */
static int64_t submit_and_wait(struct ring *ring)
{
    /* Each write to the doorbell is an event, so it is never read. */
    if (!ring->hears_doorbell)
        io_uring_prep_poll_multishot(take_entry(ring, &doorbell_mark), ring->doorbell, POLLIN);
    ring->hears_doorbell = true;

    int64_t before = g_get_monotonic_time();

    if (ring->requests > FEW_REQUESTS)
        ring->batches_until = before + BATCHING_US;
    ring->requests = 0;
    if (before >= ring->next_tick || (ring->lingers && linger(ring, before + LINGER_US)) ||
        !may_sleep(ring))
        check_entry(io_uring_submit(&ring->uring));
    else
        wait_for_completion(ring, MIN(ring->next_tick - before,
                                      ring->is_busy ? BUSY_WAIT_MAX_US : IDLE_WAIT_MAX_US));
    atomic_store_explicit(&ring->asleep, false, memory_order_relaxed);

    int64_t after = g_get_monotonic_time();

    ring->lingers = after - before <= LINGER_US && after >= ring->batches_until;
    ring->is_busy = after - before < BUSY_PAUSE_US;
    return after;
}

/* Counted from now, so that ticks which were missed are not made up for. */
static void plan_tick(struct ring *ring, int64_t now)
{
    bool ticks = ring->hooks.tick && ring->hooks.tick_interval > 0;

    ring->next_tick = ticks ? now + ring->hooks.tick_interval : INT64_MAX;
}

static void take_turn(struct ring *ring)
{
    int64_t now = submit_and_wait(ring);

    run_completions(ring);
    run_errands(ring);
    if (now >= ring->next_tick) {
        plan_tick(ring, now);
        ring->hooks.tick(ring->hooks.context);
    }
    if (ring->hooks.end_turn)
        ring->hooks.end_turn(ring->hooks.context);
}

/* From Linux 6.1 on, completions can wait for the thread's next turn and not interrupt it. */
static int open_uring(struct io_uring *uring)
{
    struct io_uring_params plain = {.cq_entries = COMPLETIONS, .flags = IORING_SETUP_CQSIZE};
    struct io_uring_params deferring = plain;

    deferring.flags |= IORING_SETUP_SUBMIT_ALL | IORING_SETUP_SINGLE_ISSUER |
                       IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_TASKRUN_FLAG;

    int result = io_uring_queue_init_params(SUBMISSIONS, uring, &deferring);

    return result == -EINVAL ? io_uring_queue_init_params(SUBMISSIONS, uring, &plain) : result;
}

static void *run_ring(void *context)
{
    struct ring *ring = context;

    own_ring = ring;
    ring->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    ring->failure = ring->doorbell < 0 ? -errno : open_uring(&ring->uring);
    g_async_queue_push(ring->started, ring);
    if (ring->failure != 0)
        return NULL;
    plan_tick(ring, g_get_monotonic_time());
    while (!is_finished(ring))
        take_turn(ring);
    if (ring->hooks.stopped)
        ring->hooks.stopped(ring->hooks.context);
    io_uring_queue_exit(&ring->uring);
    return NULL;
}

struct ring *ring_start(struct ring_hooks hooks, GError **error)
{
    struct ring *ring = g_new0(struct ring, 1);

    ring->hooks = hooks;
    ring->started = g_async_queue_new();
    ring->thread = g_thread_new("volume", run_ring, ring);
    g_async_queue_pop(ring->started);
    if (ring->failure == 0)
        return ring;
    error_set(error,
              "volumes need io_uring, which the kernel refuses: %s; check the sysctl "
              "kernel.io_uring_disabled, the seccomp profile, and the limits on open files and "
              "locked memory",
              g_strerror(-ring->failure));
    ring_free(ring);
    return NULL;
}

void ring_free(struct ring *ring)
{
    g_thread_join(ring->thread);
    while (atomic_load(&ring->visitors) > 0)
        g_thread_yield();
    if (ring->doorbell >= 0)
        close(ring->doorbell);
    g_async_queue_unref(ring->started);
    g_free(ring);
}

void ring_call(struct ring *ring, void (*function)(void *context), void *context)
{
    struct awaited_errand call;

    errand_prepare(&call, function, context);
    ring_post(ring, &call.errand);
    errand_await(&call);
}
