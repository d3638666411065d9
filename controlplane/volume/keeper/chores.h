/* What operators ask of a keeper. */
#pragma once

#include "controlplane/volume/keeper/state.h"

/* Until each target of `task`, or of all tasks, durably holds all that was answered so far. */
struct chore *volume_wait_new(struct keeper *keeper, uint64_t number, const char *task);

/* Its batches are as verify/verify.h has them, with ranges, named OFFSET+LENGTH, for keys. */
struct chore *volume_verify_new(struct keeper *keeper, const struct verify_request *request);

/*
 * To prepare is to store the new role in the copy, which is then idle until the configuration
 * agrees. ROLE_CHECK waits until it runs in its role, and reports "volume" as status does.
 */
struct chore *volume_role_step_new(struct keeper *keeper, const struct role_request *request);
