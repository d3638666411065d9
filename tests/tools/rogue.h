/* What the programs that play a broken peer share. */
#pragma once

#include "dataplane/dataplane.h"

#include <glib.h>

#define ROGUE_PEER "peer"

/*
 * Returns once a real link is up. `site` is HOME, LISTEN and PEER_KEY. With a NULL `peer_address`
 * it waits to be dialled. An alarm ends the process after a minute.
 */
struct dataplane *rogue_link(char **site, char *peer_address, stream_arrival_fn *on_stream,
                             void *context);

/* Queues a stream's events for rogue_receive(). */
struct stream_listener rogue_listener(GAsyncQueue *events, uint64_t tag);
/* Waits for a message, and sets `tag` unless that is NULL. At a stream's end, prints why: NULL. */
struct chunk *rogue_receive(GAsyncQueue *events, uint64_t *tag);

/* For `on_stream`. The second pushes each stream on its context, a GAsyncQueue. */
stream_arrival_fn rogue_turn_away;
stream_arrival_fn rogue_queue_arrival;

/* Sends once the window has room, without reading. False if any stream has ended. */
bool rogue_pour(struct stream *stream, struct chunk *message);

/* Prints "done", and keeps all that it has opened until it is killed. */
G_NORETURN void rogue_linger(void);
G_NORETURN void rogue_exit(void);
