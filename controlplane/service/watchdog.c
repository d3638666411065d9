#include "controlplane/service/watchdog.h"

#include "controlplane/base/log.h"

#include <stdatomic.h>
#include <string.h>
#include <systemd/sd-daemon.h>

enum {
    /* In systemd's period. A slow disk's waits are many and short, and one look must meet one. */
    LOOKS = 16,
};

struct watchdog {
    struct dataplane *dataplane;
    uint64_t pause_us;
    struct event *roll_call;
    atomic_bool control_has_turned;
    GAsyncQueue *stop_order;
    GThread *thread;
};

static void answer_roll_call(evutil_socket_t unused, short events, void *context)
{
    (void)unused;
    (void)events;
    ((struct watchdog *)context)->control_has_turned = true;
}

static bool some_thread_waits_for_disk(void)
{
    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);

    for (const char *id; threads && (id = g_dir_read_name(threads));) {
        g_autofree char *path = g_strdup_printf("/proc/self/task/%s/status", id);
        g_autofree char *status = NULL;

        if (g_file_get_contents(path, &status, NULL, NULL) && strstr(status, "\nState:\tD"))
            return true;
    }
    return false;
}

/* Who has not turned since the last look, or NULL. */
static const char *find_laggard(struct watchdog *watchdog)
{
    bool have_cores_turned = dataplane_call_roll(watchdog->dataplane);
    bool has_control_turned = atomic_exchange(&watchdog->control_has_turned, false);

    event_active(watchdog->roll_call, 0, 0);
    if (!have_cores_turned)
        return "a poll-mode core";
    return has_control_turned ? NULL : "the control thread";
}

static void *run(void *context)
{
    struct watchdog *watchdog = context;
    unsigned missed = 0;

    while (!g_async_queue_timeout_pop(watchdog->stop_order, watchdog->pause_us)) {
        const char *laggard = find_laggard(watchdog);

        if (!laggard || some_thread_waits_for_disk()) {
            sd_notify(false, "WATCHDOG=1");
            missed = 0;
        } else if (++missed == LOOKS / 2) {
            log_warning("%s is stuck; unless it goes on, the watchdog ends spated", laggard);
        }
    }
    return NULL;
}

struct watchdog *watchdog_start(struct event_base *base, struct dataplane *dataplane)
{
    uint64_t period_us;

    if (sd_watchdog_enabled(false, &period_us) <= 0)
        return NULL;

    struct watchdog *watchdog = g_new(struct watchdog, 1);
    *watchdog = (struct watchdog){
        .dataplane = dataplane,
        .pause_us = period_us / LOOKS,
        .roll_call = event_new(base, -1, 0, answer_roll_call, watchdog),
        .control_has_turned = true,
        .stop_order = g_async_queue_new(),
    };
    watchdog->thread = g_thread_new("watchdog", run, watchdog);
    return watchdog;
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (!watchdog)
        return;
    g_async_queue_push(watchdog->stop_order, watchdog);
    g_thread_join(watchdog->thread);
    g_async_queue_unref(watchdog->stop_order);
    event_free(watchdog->roll_call);
    g_free(watchdog);
}
