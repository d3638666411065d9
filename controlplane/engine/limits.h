/* Keeps the data plane's limits at what the configuration and the local clock say. */
#pragma once

#include "controlplane/config/config.h"

#include <event2/event.h>
#include <jansson.h>

struct dataplane;
struct limits;

struct limits *limits_new(struct event_base *base);
void limits_free(struct limits *limits);

/* The configuration is valid. Keeps no pointer to it. */
void limits_apply(struct limits *limits, struct dataplane *dataplane, const struct config *config);

/* Adds the rate that is in force to each of the "peers" and "tasks" in `status`. */
void limits_status(const struct limits *limits, json_t *status);
