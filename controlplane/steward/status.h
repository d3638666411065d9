/* A store and its tasks, as docs/status.md describes them. */
#pragma once

#include "controlplane/steward/state.h"

struct status_request {
    json_t *store;            /* to be filled in */
    json_t *targets_by_task;  /* empty, and gets the targets of each of the store's tasks */
    GHashTable *link_reasons; /* why, for each peer whose link is down */
};

/* On the control thread, which leaves the request alone until it has awaited the answer. */
void status_ask(struct steward *steward, struct status_request *request);
void status_await(struct steward *steward);

/* With every field, for a store whose steward is not running, and for its targets. */
json_t *status_of_idle_store(const struct store_config *store, const char *reason);
json_t *status_of_idle_target(const char *name, const char *reason);

void status_set_state(json_t *object, const char *state, const char *reason);
/* Takes over `target`. */
void status_add_target(const struct status_request *request, const char *task, json_t *target);
