/* The methods `doctor` and `bench`, and this site's part in its peers'. Control thread only. */
#pragma once

#include "controlplane/api/request.h"
#include "controlplane/doctor/chart.h"

struct doctor;

/* Copies `patient`, whose `api` has its engine and peers. Free it before those. */
struct doctor *doctor_new(const struct patient *patient);
/* No call may be under way. Takes NULL. */
void doctor_free(struct doctor *doctor);

void handle_doctor(const struct request *request);
void handle_bench(const struct request *request);
