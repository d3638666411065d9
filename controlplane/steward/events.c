#include "controlplane/steward/events.h"

#include "controlplane/base/text.h"
#include "controlplane/steward/fields.h"

enum {
    EVENTS_PER_TURN = 16384
};

static json_t *begin_event(struct steward *steward, const char *name)
{
    json_t *event = json_object();

    field_time(event, "time", loop_wall_clock_seconds());
    field_text(event, "event", name);
    field_text(event, "store", steward->name);
    if (!steward->events)
        steward->events = json_array();
    json_array_append_new(steward->events, event);
    return event;
}

void event_emit(struct steward *steward, const struct event_fields *fields)
{
    if (!*steward->host.listening)
        return;
    if (json_array_size(steward->events) >= EVENTS_PER_TURN) {
        steward->events_dropped++;
        return;
    }

    json_t *event = begin_event(steward, fields->event);

    if (fields->key)
        field_key(event, "key", fields->key);
    if (fields->task) {
        field_text(event, "task", fields->task);
        field_text(event, "target", fields->target);
    }
    if (fields->from)
        field_key(event, "from", fields->from);
    if (fields->kept_as)
        field_key(event, "kept_as", fields->kept_as);
    if (fields->reason || strcmp(fields->event, "state") == 0)
        field_text(event, "reason", fields->reason);
}

void events_pass_on(struct steward *steward)
{
    if (steward->events_dropped > 0)
        field_number(begin_event(steward, "dropped"), "count", steward->events_dropped);
    steward->events_dropped = 0;
    if (steward->events)
        steward->host.events(steward->host.context, g_steal_pointer(&steward->events));
}
