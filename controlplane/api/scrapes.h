/*
 * GET /metrics: this daemon's own status, also in a cluster. An answer is shared for a while, so
 * that any number of scrapes takes a small part of the control thread. Control thread only.
 */
#pragma once

#include "controlplane/api/http.h"
#include "controlplane/api/request.h"

struct scrapes *scrapes_new(const struct api *api);
void scrapes_free(struct scrapes *scrapes);

/* Answers the call. */
void scrapes_serve(struct scrapes *scrapes, struct http_call *call);
