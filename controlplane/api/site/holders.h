/* Asks every member again and again which keys of a source it holds. Control thread only. */
#pragma once

#include "controlplane/api/request.h"
#include "controlplane/cluster/calls/calls.h"

struct holders;

/* Either may free the watch. Their arguments are valid until then, during the call. */
struct holders_handlers {
    void (*holds)(void *context, const struct member *member, const GArray *keys);
    /* Ten times a second. With a `failure`, the task is no more what it was, and the watch must go.
     */
    void (*tick)(void *context, const char *failure);
};

/* It goes on through outages, and begins once this member has joined. Keeps no part of `task`. */
struct holders *holders_watch(const struct request *request, const struct task_config *task,
                              const struct holders_handlers *handlers, void *context);
void holders_free(struct holders *holders);
