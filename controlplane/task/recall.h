/*
 * A change of tags leaves an object's time as it was, so to a range's new holder the object seems
 * older than a task that is only live. Only the cluster's events tell otherwise. A recall reads
 * those since the task began, and mints anew what they name and the task would leave out. On the
 * steward's thread.
 */
#pragma once

#include "controlplane/steward/state.h"

struct target;

/* `done` never runs within this call. Its error is -STORE_EUNREACHABLE if NATS failed. */
struct recall *recall_start(struct target *target, void (*done)(void *context, int error),
                            void *context);
/* `done` will not be called. */
void recall_cancel(struct recall *recall);
