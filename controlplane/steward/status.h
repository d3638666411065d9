/* A store and its tasks, as docs/status.md describes them. */
#pragma once

#include "controlplane/steward/state.h"

/* See steward_status(). */
struct status_request {
    json_t *store;
    json_t *targets_by_task;
    GHashTable *link_reasons;
};

/* On the steward's thread. */
void status_report(struct steward *steward, const struct status_request *request);

/* With every field, for a store whose steward is not running, and for its targets. */
json_t *status_of_idle_store(const struct store_config *store, const char *reason);
json_t *status_of_idle_target(const char *name, const char *reason);

void status_set_state(json_t *object, const char *state, const char *reason);
/* Takes over `target`. */
void status_add_target(const struct status_request *request, const char *task, json_t *target);
