/* Examinations and benches, and this site's part in its peers'. Control thread only. */
#pragma once

#include "controlplane/doctor/chart.h"
#include "controlplane/probe/bench.h"
#include "controlplane/rpc/rpc.h"

struct doctor;

/* Copies `patient`. Free it before the engine and the peers. */
struct doctor *doctor_new(const struct patient *patient);
/* No call may be under way. Takes NULL. */
void doctor_free(struct doctor *doctor);

/* Answers `call` with the report, later. */
void doctor_examine(struct doctor *doctor, struct rpc_call *call);
/* As bench_start(). */
struct bench *doctor_bench(struct doctor *doctor, const struct bench_order *order, GError **error);
