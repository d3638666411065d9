/* The methods `doctor` and `bench`. */
#pragma once

#include "controlplane/api/request.h"

void handle_doctor(const struct request *request);
void handle_bench(const struct request *request);
