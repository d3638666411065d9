#include "controlplane/engine/limits.h"

#include "controlplane/base/schedule.h"
#include "dataplane/dataplane.h"

#include <string.h>
#include <time.h>

/* Looking again and again also follows a clock that is set, and a zone that is changed. */
static const struct timeval LOOK_PAUSE = {.tv_sec = 1};

struct limit {
    char name[CONFIG_NAME_MAX + 1];
    uint64_t task; /* 0 for a peer */
    struct schedule schedule;
    uint64_t rate; /* in force */
};

struct limits {
    struct dataplane *dataplane;
    GArray *entries; /* struct limit */
    struct event *timer;
};

/* Returns whether any rate has changed. */
static bool follow_clock(struct limits *limits)
{
    int64_t now = g_get_real_time() / G_USEC_PER_SEC;
    bool changed = false;

    tzset();
    for (guint i = 0; i < limits->entries->len; i++) {
        struct limit *limit = &g_array_index(limits->entries, struct limit, i);
        uint64_t rate = schedule_rate_at(&limit->schedule, now);

        changed |= rate != limit->rate;
        limit->rate = rate;
        if (limit->schedule.rule_count > 0)
            evtimer_add(limits->timer, &LOOK_PAUSE);
    }
    return changed;
}

static void enforce(const struct limits *limits)
{
    struct rate_limit *rates = g_new(struct rate_limit, limits->entries->len);

    for (guint i = 0; i < limits->entries->len; i++) {
        const struct limit *limit = &g_array_index(limits->entries, struct limit, i);

        rates[i] = (struct rate_limit){limit->task ? NULL : limit->name, limit->task, limit->rate};
    }
    dataplane_set_limits(limits->dataplane, rates, limits->entries->len);
    g_free(rates);
}

static void look_again(evutil_socket_t unused, short events, void *limits)
{
    (void)unused;
    (void)events;
    if (follow_clock(limits))
        enforce(limits);
}

static void add_limit(struct limits *limits, const char *name, uint64_t task, const char *text)
{
    struct limit limit = {.task = task};

    g_strlcpy(limit.name, name, sizeof(limit.name));
    if (text && schedule_parse(text, &limit.schedule, NULL))
        g_array_append_val(limits->entries, limit);
}

void limits_apply(struct limits *limits, struct dataplane *dataplane, const struct config *config)
{
    limits->dataplane = dataplane;
    g_array_set_size(limits->entries, 0);
    for (guint i = 0; i < config->peers->len; i++) {
        const struct peer_config *peer = config->peers->pdata[i];

        add_limit(limits, peer->name, 0, peer->limit);
    }
    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *task = config->tasks->pdata[i];

        add_limit(limits, task->name, task->id, task->limit);
    }
    follow_clock(limits);
    enforce(limits);
}

static void add_rates(const struct limits *limits, const json_t *entries, bool of_tasks)
{
    json_auto_t *bits_by_name = json_object();

    for (guint i = 0; i < limits->entries->len; i++) {
        const struct limit *limit = &g_array_index(limits->entries, struct limit, i);

        if (limit->rate > 0 && (limit->task != 0) == of_tasks)
            json_object_set_new(bits_by_name, limit->name,
                                json_integer((json_int_t)limit->rate * 8));
    }
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        const char *name = json_string_value(json_object_get(entry, "name"));

        json_object_set(entry, "limit_bits_per_second",
                        json_object_get(bits_by_name, name) ?: json_null());
    }
}

void limits_status(const struct limits *limits, json_t *status)
{
    add_rates(limits, json_object_get(status, "peers"), false);
    add_rates(limits, json_object_get(status, "tasks"), true);
}

struct limits *limits_new(struct event_base *base)
{
    struct limits *limits = g_new0(struct limits, 1);

    limits->entries = g_array_new(false, false, sizeof(struct limit));
    limits->timer = evtimer_new(base, look_again, limits);
    return limits;
}

void limits_free(struct limits *limits)
{
    event_free(limits->timer);
    g_array_unref(limits->entries);
    g_free(limits);
}
