#include "controlplane/cli/top/watcher.h"

#include "controlplane/cli/client.h"

#include <signal.h>

/* Whichever thread lets go of it last frees it. */
struct watcher {
    char *home;
    json_t *parameters;

    GMutex lock; /* of the rest */
    GCond changed;
    struct reading latest;
    bool is_stopping;
};

static void clear_reading(struct reading *reading)
{
    json_decref(reading->status);
    g_clear_error(&reading->failure);
}

static void clear_watcher(void *data)
{
    struct watcher *watcher = data;

    clear_reading(&watcher->latest);
    g_cond_clear(&watcher->changed);
    g_mutex_clear(&watcher->lock);
    json_decref(watcher->parameters);
    g_free(watcher->home);
}

/* Takes over the reading. Returns whether to go on. */
static bool publish_and_rest(struct watcher *watcher, struct reading reading, int64_t until)
{
    g_mutex_lock(&watcher->lock);
    clear_reading(&watcher->latest);
    watcher->latest = reading;
    g_cond_broadcast(&watcher->changed);
    while (!watcher->is_stopping && g_cond_wait_until(&watcher->changed, &watcher->lock, until))
        continue;

    bool is_going = !watcher->is_stopping;
    g_mutex_unlock(&watcher->lock);
    return is_going;
}

static void *watch(void *data)
{
    struct watcher *watcher = data;

    for (bool is_going = true; is_going;) {
        struct reading reading = {0};

        reading.status = client_call(watcher->home, "status", watcher->parameters,
                                     client_question_deadline(), &reading.failure);
        is_going = publish_and_rest(watcher, reading, g_get_monotonic_time() + G_USEC_PER_SEC);
    }
    g_atomic_rc_box_release_full(watcher, clear_watcher);
    return NULL;
}

struct watcher *watcher_start(const char *home, const json_t *parameters)
{
    struct watcher *watcher = g_atomic_rc_box_new0(struct watcher);
    sigset_t all;
    sigset_t before;

    watcher->home = g_strdup(home);
    watcher->parameters = json_deep_copy(parameters);
    g_mutex_init(&watcher->lock);
    g_cond_init(&watcher->changed);
    /* Signals are for the thread that has the terminal. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    g_thread_unref(g_thread_new("watcher", watch, g_atomic_rc_box_acquire(watcher)));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return watcher;
}

void watcher_stop(struct watcher *watcher)
{
    g_mutex_lock(&watcher->lock);
    watcher->is_stopping = true;
    g_cond_broadcast(&watcher->changed);
    g_mutex_unlock(&watcher->lock);
    g_atomic_rc_box_release_full(watcher, clear_watcher);
}

struct reading watcher_take(struct watcher *watcher, int64_t deadline)
{
    g_mutex_lock(&watcher->lock);
    while (!watcher->latest.status && !watcher->latest.failure &&
           g_cond_wait_until(&watcher->changed, &watcher->lock, deadline))
        continue;

    struct reading reading = watcher->latest;
    watcher->latest = (struct reading){0};
    g_mutex_unlock(&watcher->lock);
    return reading;
}
