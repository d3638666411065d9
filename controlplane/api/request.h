/* One call, as its method's handler sees it. */
#pragma once

#include "controlplane/config/entry.h"
#include "controlplane/rpc/rpc.h"

struct request {
    const struct api *api;
    const struct config *config;
    const struct entry_kind *kind; /* of a method on peers, stores or tasks */
    struct rpc_call *call;
    json_t *parameters;
    bool is_from_member;         /* of a cluster, which asks only for this member's part */
    const struct sample *sample; /* for `store.set`, once the members have given one */
};

/* Unpacks the parameters by jansson's `format`. False ends the call. */
bool request_decode(const struct request *request, const char *format, ...);

/* The entry of that name. NULL ends the call. */
const void *request_require(const struct request *request, const struct entry_kind *kind,
                            const char *name);
/* The same for a directory or a bucket. */
const struct store_config *request_require_keys(const struct request *request, const char *name);

void request_refuse(const struct request *request, const GError *error);
/* Refuses with `error` if `entry` is NULL. */
void request_reply_with_entry(const struct request *request, const void *entry,
                              const GError *error);
