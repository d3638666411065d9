/* The operator's limits as a core holds them, for links and streams that come and go. */
#pragma once

#include "dataplane/dataplane.h"

struct core;
struct link;
struct rates;
struct throttle;

/* Any thread. Copies the limits, and the core takes them up with its next commands. */
void rates_post(struct core *core, const struct rate_limit *limits, size_t count);

/* The rest is for the core. Takes NULL. */
void rates_free(struct rates *rates);

void rates_apply_to_link(struct link *link);

/* The stream, which has a carrier, is of this task from now on. */
void rates_enrol(struct stream *stream, uint64_t task);

/* What holds the task's streams within this site to its limit; NULL if it has none. */
struct throttle *rates_same_site_throttle(const struct core *core, uint64_t task);
