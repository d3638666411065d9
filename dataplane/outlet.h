/*
 * The way from a core to a stream's listener. It holds events until there is a listener, and lets
 * none through after the last event or after it is shut. Any thread.
 */
#pragma once

#include "dataplane/chunk_queue.h"
#include "dataplane/stream.h"

#include <pthread.h>

struct outlet {
    pthread_mutex_t lock; /* held while the listener runs */
    struct stream_listener listener;
    struct chunk_queue held;
    bool room_held;
    atomic_bool over; /* ended or shut */
    enum stream_event_kind last_kind;
    char *last_reason; /* of a last event that is held */
};

void outlet_init(struct outlet *outlet);
/* It must be shut. */
void outlet_destroy(struct outlet *outlet);

void outlet_listen(struct outlet *outlet, struct stream_listener listener);

/* Takes over the reference. */
void outlet_message(struct outlet *outlet, struct chunk *message);
void outlet_room(struct outlet *outlet);
void outlet_end(struct outlet *outlet, enum stream_event_kind kind, const char *reason);

/* When this returns, the listener is not running and never will be again. */
void outlet_shut(struct outlet *outlet);
