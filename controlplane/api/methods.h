/* The control socket's methods, as docs/control-socket.md describes them. */
#pragma once

#include "controlplane/api/request.h"

/* What the methods act on. */
struct api {
    struct settings *settings;
    struct engine *engine;
    struct peers *peers;
    struct events *events;
    struct restores *restores;
    struct dry_runs *dry_runs;
    struct roles *roles;
    struct doctor *doctor;
    const struct home *home;
    struct site_key *key;    /* this daemon's; a cluster's may be another */
    struct web *web;         /* or NULL */
    struct cluster *cluster; /* NULL in a single daemon */
    const char *own_key;
    const char *nic;
};

/* Its context is a `struct api`. */
rpc_handler_fn api_handle;
/* The same for what members of a cluster ask of each other. */
rpc_handler_fn api_handle_member;

/* Whether the group that shares the control socket may make this call. */
bool api_is_read_only(const char *method, const json_t *parameters);
