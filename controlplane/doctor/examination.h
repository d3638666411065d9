/*
 * Runs all checks at once, and answers when the slowest has ended. Calls that overlap share one
 * examination, so that many cost no more than one.
 */
#pragma once

#include "controlplane/doctor/chart.h"
#include "controlplane/rpc/rpc.h"

struct examiner;

/* `patient` must outlive it. */
struct examiner *examiner_new(const struct patient *patient);
/* No call may be waiting. */
void examiner_free(struct examiner *examiner);

void examiner_answer(struct examiner *examiner, struct rpc_call *call);
