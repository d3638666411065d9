/*
 * Passes events on to the clients that have subscribed. One that reads too slowly loses events, and
 * is told how many once it has caught up. Control thread only.
 */
#pragma once

#include "controlplane/rpc/rpc.h"

enum {
    EVENTS_SUBSCRIBERS_MAX = 16,
    EVENTS_BACKLOG_BYTES = 2 << 20, /* for each, and one event more */
};

struct events;

/* `wanted` runs when the first subscriber has come, and when the last has gone. */
struct events *events_new(void (*wanted)(void *context, bool is_wanted), void *context);
/* Comes after rpc_close(). */
void events_free(struct events *events);

/* Takes over the call. */
void events_subscribe(struct events *events, struct rpc_call *call);

/* Its context is a `struct events`. Does not take the array. */
void events_publish(void *context, json_t *batch);
/* A link came up (`reason` is NULL), or is down for the printable `reason`. */
void events_publish_link(struct events *events, const char *peer, const char *reason);

/* A new event that is about no store. Takes `fields`. */
json_t *event_of_site(const char *name, json_t *fields);
