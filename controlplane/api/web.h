/* What `spated --http` serves: /metrics, /healthz and /feeds/STORE. Control thread only. */
#pragma once

#include "controlplane/api/request.h"

#include <event2/event.h>
#include <sys/socket.h>

struct web;

struct web *web_listen(struct event_base *base, const struct sockaddr_storage *address,
                       const struct api *api, GError **error);
/* After engine_stop() and cluster_leave(), which end the calls that are under way. */
void web_close(struct web *web);

/* Adds to a site's status, which has its stores. `web` is NULL without --http. */
void web_status(const struct web *web, json_t *status);

/* The control socket's `store.token`. */
void handle_token(const struct request *request);
