#include "dataplane/outlet.h"

#include "dataplane/memory.h"

#include <string.h>

static bool is_heard(const struct outlet *outlet)
{
    return outlet->listener.deliver != NULL;
}

static void deliver(const struct outlet *outlet, struct stream_event event)
{
    outlet->listener.deliver(outlet->listener.context, outlet->listener.tag, &event);
}

static void deliver_message(const struct outlet *outlet, struct chunk *message)
{
    deliver(outlet, (struct stream_event){.kind = STREAM_MESSAGE, .message = message});
}

static void drop_held(struct outlet *outlet)
{
    chunk_queue_clear(&outlet->held);
    free(outlet->last_reason);
    outlet->last_reason = NULL;
}

void outlet_init(struct outlet *outlet)
{
    *outlet = (struct outlet){0};
    pthread_mutex_init(&outlet->lock, NULL);
}

void outlet_destroy(struct outlet *outlet)
{
    pthread_mutex_destroy(&outlet->lock);
}

void outlet_listen(struct outlet *outlet, struct stream_listener listener)
{
    pthread_mutex_lock(&outlet->lock);
    outlet->listener = listener;
    while (outlet->held.chunks.count > 0)
        deliver_message(outlet, chunk_queue_pop(&outlet->held));
    if (outlet->room_held)
        deliver(outlet, (struct stream_event){.kind = STREAM_ROOM});
    if (outlet->last_reason != NULL)
        deliver(outlet,
                (struct stream_event){.kind = outlet->last_kind, .reason = outlet->last_reason});
    drop_held(outlet);
    pthread_mutex_unlock(&outlet->lock);
}

void outlet_message(struct outlet *outlet, struct chunk *message)
{
    pthread_mutex_lock(&outlet->lock);
    if (outlet->over)
        chunk_unref(message);
    else if (is_heard(outlet))
        deliver_message(outlet, message);
    else
        chunk_queue_push(&outlet->held, message);
    pthread_mutex_unlock(&outlet->lock);
}

void outlet_room(struct outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    if (!outlet->over) {
        if (is_heard(outlet))
            deliver(outlet, (struct stream_event){.kind = STREAM_ROOM});
        else
            outlet->room_held = true;
    }
    pthread_mutex_unlock(&outlet->lock);
}

void outlet_end(struct outlet *outlet, enum stream_event_kind kind, const char *reason)
{
    pthread_mutex_lock(&outlet->lock);
    if (!atomic_exchange(&outlet->over, true)) {
        if (is_heard(outlet)) {
            deliver(outlet, (struct stream_event){.kind = kind, .reason = reason});
        } else {
            outlet->last_kind = kind;
            outlet->last_reason = memory_checked(strdup(reason));
        }
    }
    pthread_mutex_unlock(&outlet->lock);
}

void outlet_shut(struct outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    outlet->over = true;
    drop_held(outlet);
    pthread_mutex_unlock(&outlet->lock);
}
