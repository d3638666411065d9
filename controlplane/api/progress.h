/* The methods that tell how replication is going: `events`, `status` and `wait`. */
#pragma once

#include "controlplane/api/request.h"

void handle_events(const struct request *request);
void handle_status(const struct request *request);
void handle_wait(const struct request *request);

/* This daemon's, whether or not it is a member of a cluster. `task` may be NULL, for all. */
json_t *own_status(const struct request *request, const char *task);
