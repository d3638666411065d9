#include "controlplane/api/scrapes.h"

#include "controlplane/api/health.h"
#include "controlplane/api/methods.h"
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
    GBytes *text; /* NULL if there is no status */
    int64_t stale_at;
    struct rpc_call *asking; /* for the status; or NULL */
    int64_t asked_at;
    GQueue waiting; /* struct http_call */
};

static void answer_all(struct scrapes *scrapes)
{
    struct http_call *call;

    while ((call = g_queue_pop_head(&scrapes->waiting))) {
        if (scrapes->text)
            http_answer_with(call, STATUS_OK, EXPOSITION_TYPE, scrapes->text);
        else
            http_answer(call, STATUS_UNAVAILABLE, "the daemon has no status now; try again");
    }
}

static void on_status(void *context, const char *text)
{
    struct scrapes *scrapes = context;
    json_auto_t *answer = json_loads(text, 0, NULL);
    json_t *status = json_object_get(answer, "result");

    if (status) {
        json_object_set_new(status, "healthy", json_boolean(!daemon_fault(scrapes->api)));
        json_object_set_new(status, "process", process_figures(scrapes->started_seconds));
        scrapes->text = exposition_of(status);
    }

    int64_t now = g_get_monotonic_time();
    int64_t life = (now - scrapes->asked_at) * LIFE_FACTOR;
    scrapes->stale_at = now + CLAMP(life, LIFE_MICROSECONDS_MIN, LIFE_MICROSECONDS_MAX);
    scrapes->asking = NULL;
    answer_all(scrapes);
}

static void ask_for_status(struct scrapes *scrapes)
{
    static const struct rpc_outlet OUTLET = {.answer = on_status};
    json_auto_t *parameters = json_object();

    g_clear_pointer(&scrapes->text, g_bytes_unref);
    scrapes->asked_at = g_get_monotonic_time();
    scrapes->asking = rpc_call_new(&OUTLET, scrapes);
    api_handle_member((void *)scrapes->api, scrapes->asking, "status", parameters);
}

void scrapes_serve(struct scrapes *scrapes, struct http_call *call)
{
    g_queue_push_tail(&scrapes->waiting, call);
    if (g_get_monotonic_time() < scrapes->stale_at)
        answer_all(scrapes);
    else if (!scrapes->asking)
        ask_for_status(scrapes);
}

struct scrapes *scrapes_new(const struct api *api)
{
    struct scrapes *scrapes = g_new(struct scrapes, 1);

    *scrapes = (struct scrapes){api, .started_seconds = g_get_real_time() / G_USEC_PER_SEC};
    return scrapes;
}

void scrapes_free(struct scrapes *scrapes)
{
    if (scrapes->asking)
        rpc_client_gone(scrapes->asking);
    answer_all(scrapes);
    g_clear_pointer(&scrapes->text, g_bytes_unref);
    g_free(scrapes);
}
