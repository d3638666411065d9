/* The methods on peers, stores and tasks. The request's `kind` says which. */
#pragma once

#include "controlplane/api/request.h"

void handle_add(const struct request *request);
void handle_task_add(const struct request *request);
void handle_list(const struct request *request);
void handle_set(const struct request *request);
void handle_remove(const struct request *request);
void handle_reset(const struct request *request);
void handle_rescan(const struct request *request);
void handle_pause(const struct request *request);
void handle_resume(const struct request *request);
