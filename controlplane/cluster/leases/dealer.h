/*
 * The thread that deals with NATS about ranges. It works in rounds: it brings its view up to date
 * and claims ranges, lends the view to the control thread, and then writes what has come of that.
 */
#pragma once

#include "controlplane/cluster/leases/site_view.h"

#include <event2/event.h>

struct dealer;

/*
 * `turn` runs on the control thread, while the dealer waits. `is_whole` says that the view is up to
 * date, and that the member has claimed again what was its own.
 */
struct dealer *dealer_start(struct event_base *base, struct site_view *view, struct seat *seat,
                            void (*turn)(void *context, bool is_whole), void *context);

/* The rest are the control thread's. This one asks for a round soon. */
void dealer_hurry(struct dealer *dealer);
/* Why the last round failed, for the caller to g_free(); or NULL. */
char *dealer_trouble(struct dealer *dealer);
/* No more turns come. */
void dealer_stop(struct dealer *dealer);
/* Waits for the thread, leaves and frees the seat, and gives the jobs back. */
void dealer_free(struct dealer *dealer);
