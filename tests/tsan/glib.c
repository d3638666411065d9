/*
 * GLib's locks are futexes inside a library that is not instrumented, so ThreadSanitizer cannot see
 * them. These tell it of the order that each call promises, and of no more. tests/races links
 * every `__wrap_` here in place of its namesake.
 */
#include <glib.h>
#include <sanitizer/tsan_interface.h>

#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name

WRAPPED(g_mutex_lock);
WRAPPED(g_mutex_unlock);
WRAPPED(g_mutex_clear);
WRAPPED(g_cond_wait);
WRAPPED(g_cond_wait_until);
WRAPPED(g_async_queue_push);
WRAPPED(g_async_queue_push_front);
WRAPPED(g_async_queue_pop);
WRAPPED(g_async_queue_try_pop);
WRAPPED(g_async_queue_timeout_pop);
WRAPPED(g_thread_pool_new);
WRAPPED(g_thread_pool_push);
WRAPPED(g_thread_pool_free);
WRAPPED(g_once_init_enter);
WRAPPED(g_once_init_leave);
WRAPPED(g_atomic_rc_box_release_full);
WRAPPED(g_byte_array_unref);

static void note_locked(GMutex *mutex)
{
    __tsan_mutex_pre_lock(mutex, 0);
    __tsan_mutex_post_lock(mutex, 0, 0);
}

static void note_unlocking(GMutex *mutex)
{
    __tsan_mutex_pre_unlock(mutex, 0);
    __tsan_mutex_post_unlock(mutex, 0);
}

void __wrap_g_mutex_lock(GMutex *mutex)
{
    __real_g_mutex_lock(mutex);
    note_locked(mutex);
}

void __wrap_g_mutex_unlock(GMutex *mutex)
{
    note_unlocking(mutex);
    __real_g_mutex_unlock(mutex);
}

void __wrap_g_mutex_clear(GMutex *mutex)
{
    __tsan_mutex_destroy(mutex, 0);
    __real_g_mutex_clear(mutex);
}

void __wrap_g_cond_wait(GCond *condition, GMutex *mutex)
{
    note_unlocking(mutex);
    __real_g_cond_wait(condition, mutex);
    note_locked(mutex);
}

gboolean __wrap_g_cond_wait_until(GCond *condition, GMutex *mutex, gint64 deadline)
{
    note_unlocking(mutex);

    gboolean was_signalled = __real_g_cond_wait_until(condition, mutex, deadline);

    note_locked(mutex);
    return was_signalled;
}

void __wrap_g_async_queue_push(GAsyncQueue *queue, void *item)
{
    __tsan_release(queue);
    __real_g_async_queue_push(queue, item);
}

void __wrap_g_async_queue_push_front(GAsyncQueue *queue, void *item)
{
    __tsan_release(queue);
    __real_g_async_queue_push_front(queue, item);
}

static void *taken_from(GAsyncQueue *queue, void *item)
{
    if (item)
        __tsan_acquire(queue);
    return item;
}

void *__wrap_g_async_queue_pop(GAsyncQueue *queue)
{
    return taken_from(queue, __real_g_async_queue_pop(queue));
}

void *__wrap_g_async_queue_try_pop(GAsyncQueue *queue)
{
    return taken_from(queue, __real_g_async_queue_try_pop(queue));
}

void *__wrap_g_async_queue_timeout_pop(GAsyncQueue *queue, guint64 timeout)
{
    return taken_from(queue, __real_g_async_queue_timeout_pop(queue, timeout));
}

/* A pool's `user_data`. It is never freed, since jobs may outlast the pool. */
struct pool_work {
    GFunc run;
    void *context;
};

static void run_pooled(void *job, void *context)
{
    struct pool_work *work = context;

    __tsan_acquire(job);
    work->run(job, work->context);
    __tsan_release(work);
}

GThreadPool *__wrap_g_thread_pool_new(GFunc run, void *context, int threads, gboolean is_exclusive,
                                      GError **error)
{
    struct pool_work *work = g_new(struct pool_work, 1);

    *work = (struct pool_work){run, context};
    return __real_g_thread_pool_new(run_pooled, work, threads, is_exclusive, error);
}

gboolean __wrap_g_thread_pool_push(GThreadPool *pool, void *job, GError **error)
{
    __tsan_release(job);
    return __real_g_thread_pool_push(pool, job, error);
}

void __wrap_g_thread_pool_free(GThreadPool *pool, gboolean drops_jobs, gboolean waits)
{
    void *work = pool->user_data;

    __real_g_thread_pool_free(pool, drops_jobs, waits);
    if (waits)
        __tsan_acquire(work);
}

gboolean __wrap_g_once_init_enter(volatile void *once)
{
    gboolean is_first = __real_g_once_init_enter(once);

    __tsan_acquire((void *)once);
    return is_first;
}

void __wrap_g_once_init_leave(volatile void *once, gsize result)
{
    __tsan_release((void *)once);
    __real_g_once_init_leave(once, result);
}

static _Thread_local GDestroyNotify clear_box;

static void clear_after_all_owners(void *box)
{
    __tsan_acquire(box);
    if (clear_box)
        clear_box(box);
}

void __wrap_g_atomic_rc_box_release_full(void *box, GDestroyNotify clear)
{
    __tsan_release(box);
    clear_box = clear;
    __real_g_atomic_rc_box_release_full(box, clear_after_all_owners);
}

/* It calls nothing back before it frees. So owners let go in turn, under a lock that is not seen.
 */
void __wrap_g_byte_array_unref(GByteArray *array)
{
    static GMutex turn;

    __real_g_mutex_lock(&turn);
    __tsan_acquire(array);
    __tsan_release(array);
    __real_g_byte_array_unref(array);
    __real_g_mutex_unlock(&turn);
}
