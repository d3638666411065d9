#include "controlplane/api/events.h"

struct events {
    GPtrArray *subscribers;
    void (*wanted)(void *context, bool is_wanted);
    void *context;
};

struct subscriber {
    struct events *events;
    struct rpc_call *call;
    json_int_t dropped; /* once it is not 0, nothing is sent until the backlog has gone */
};

struct events *events_new(void (*wanted)(void *context, bool is_wanted), void *context)
{
    struct events *events = g_new(struct events, 1);

    *events = (struct events){g_ptr_array_new_with_free_func(g_free), wanted, context};
    return events;
}

void events_free(struct events *events)
{
    if (!events)
        return;
    g_ptr_array_unref(events->subscribers);
    g_free(events);
}

json_t *event_of_site(const char *name, json_t *fields)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%FT%T.%fZ");
    json_t *event = json_pack("{ss ss sn}", "time", time, "event", name, "store");

    json_object_update_new(event, fields);
    return event;
}

static void on_drained(void *context)
{
    struct subscriber *subscriber = context;

    if (subscriber->dropped == 0)
        return;

    json_auto_t *event = event_of_site("dropped", json_pack("{sI}", "count", subscriber->dropped));
    g_autofree char *text = rpc_notification("event", event);
    subscriber->dropped = 0;
    rpc_notify(subscriber->call, text);
}

static void on_gone(void *context)
{
    struct events *events = ((struct subscriber *)context)->events;

    g_ptr_array_remove_fast(events->subscribers, context);
    if (events->subscribers->len == 0)
        events->wanted(events->context, false);
}

void events_subscribe(struct events *events, struct rpc_call *call)
{
    if (events->subscribers->len == EVENTS_SUBSCRIBERS_MAX) {
        rpc_fail(call, CONTROL_REFUSED,
                 "%d clients follow the events, which is the limit; stop one",
                 EVENTS_SUBSCRIBERS_MAX);
        return;
    }

    struct subscriber *subscriber = g_new(struct subscriber, 1);
    *subscriber = (struct subscriber){.events = events, .call = call};
    g_ptr_array_add(events->subscribers, subscriber);
    rpc_on_cancel(call, on_gone, subscriber);
    rpc_subscribe(call, json_pack("{sb}", "subscribed", true), on_drained);
    if (events->subscribers->len == 1)
        events->wanted(events->context, true);
}

static void publish(const struct events *events, json_t *event)
{
    g_autofree char *text = NULL;

    for (guint i = 0; i < events->subscribers->len; i++) {
        struct subscriber *subscriber = events->subscribers->pdata[i];

        if (subscriber->dropped > 0 || rpc_backlog(subscriber->call) >= EVENTS_BACKLOG_BYTES) {
            /* The engine's own `dropped` stands for as many events as it counts. */
            subscriber->dropped += MAX(json_integer_value(json_object_get(event, "count")), 1);
            continue;
        }
        if (!text)
            text = rpc_notification("event", event);
        rpc_notify(subscriber->call, text);
    }
}

void events_publish(void *context, json_t *batch)
{
    for (size_t i = 0; i < json_array_size(batch); i++)
        publish(context, json_array_get(batch, i));
}

void events_publish_link(struct events *events, const char *peer, const char *reason)
{
    if (events->subscribers->len == 0)
        return;

    json_auto_t *event =
        event_of_site("link", json_pack("{ss ss?}", "peer", peer, "reason", reason));
    publish(events, event);
}
