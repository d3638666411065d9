/*
 * GET /metrics: this daemon's own status, also in a cluster. An answer is shared for a while, so
 * that any number of scrapes takes a small part of the control thread. Control thread only.
 */
#pragma once

#include "controlplane/api/http.h"
#include "controlplane/api/request.h"

struct scrapes *scrapes_new(const struct api *api);
/* Answers the calls that still wait. */
void scrapes_free(struct scrapes *scrapes);

/* Sees to the call's answer. */
void scrapes_serve(struct scrapes *scrapes, struct http_call *call);
