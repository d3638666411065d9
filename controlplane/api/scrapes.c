#include "controlplane/api/scrapes.h"

#include "controlplane/api/health.h"
#include "controlplane/api/methods.h"
#include "controlplane/api/progress.h"
#include "controlplane/config/settings.h"
#include "controlplane/metrics/exposition.h"
#include "controlplane/metrics/process.h"

enum {
    /* An answer lasts this many times as long as it took to make, within the next two. */
    LIFE_FACTOR = 20,
    LIFE_MICROSECONDS_MIN = 100 * 1000,
    LIFE_MICROSECONDS_MAX = 5 * G_USEC_PER_SEC,
};

struct scrapes {
    const struct api *api;
    int64_t started_seconds;
    GBytes *text; /* NULL until the first */
    int64_t stale_at;
};

static void renew(struct scrapes *scrapes)
{
    const struct api *api = scrapes->api;
    int64_t start = g_get_monotonic_time();
    json_auto_t *status =
        own_status(&(struct request){api, .config = settings_config(api->settings)}, NULL);

    json_object_set_new(status, "healthy", json_boolean(!daemon_fault(api)));
    json_object_set_new(status, "process", process_figures(scrapes->started_seconds));
    g_clear_pointer(&scrapes->text, g_bytes_unref);
    scrapes->text = exposition_of(status);

    int64_t now = g_get_monotonic_time();
    int64_t life = (now - start) * LIFE_FACTOR;
    scrapes->stale_at = now + CLAMP(life, LIFE_MICROSECONDS_MIN, LIFE_MICROSECONDS_MAX);
}

void scrapes_serve(struct scrapes *scrapes, struct http_call *call)
{
    if (g_get_monotonic_time() >= scrapes->stale_at)
        renew(scrapes);
    http_answer_with(call, STATUS_OK, EXPOSITION_TYPE, scrapes->text);
}

struct scrapes *scrapes_new(const struct api *api)
{
    struct scrapes *scrapes = g_new(struct scrapes, 1);

    *scrapes = (struct scrapes){api, .started_seconds = g_get_real_time() / G_USEC_PER_SEC};
    return scrapes;
}

void scrapes_free(struct scrapes *scrapes)
{
    g_clear_pointer(&scrapes->text, g_bytes_unref);
    g_free(scrapes);
}
