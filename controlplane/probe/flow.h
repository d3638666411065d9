/* One end of one direction of a bench: it pours zeroes, or it counts and drops what comes. */
#pragma once

#include "controlplane/probe/wire.h"

struct flow;

/* `service` is what the other end is to do. */
struct flow *flow_open(const struct wiring *wiring, const char *link, enum service service);
/* `service` is what this end is to do. */
struct flow *flow_accept(const struct wiring *wiring, struct stream *stream, enum service service);
/* Takes NULL. */
void flow_free(struct flow *flow);

struct tally flow_tally(const struct flow *flow);

/* NULL while it runs; else why it has ended. */
const char *flow_end(const struct flow *flow);
