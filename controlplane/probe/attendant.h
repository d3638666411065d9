/*
 * Answers peers' checks and benches, and bounds what they can take: every stream has a deadline
 * and a count of pings, and a site has one bench at a time. Control thread only.
 */
#pragma once

#include "controlplane/peer/peers.h"
#include "controlplane/probe/wire.h"

struct attendant;

/* `peers` must outlive it. */
struct attendant *attendant_new(const struct wiring *wiring, struct peers *peers);
void attendant_free(struct attendant *attendant);

/* Takes over a stream with PURPOSE_PROBE. `rest` is what follows its greeting. */
void attendant_admit(struct attendant *attendant, struct stream *stream, const char *peer,
                     struct decoder *rest);

/* Takes the site's one bench for its own operator. Fails if a bench is running. */
bool attendant_reserve(struct attendant *attendant, GError **error);
void attendant_release(struct attendant *attendant);
