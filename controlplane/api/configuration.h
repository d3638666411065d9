/* The methods on the whole configuration. */
#pragma once

#include "controlplane/api/request.h"

void handle_export(const struct request *request);
void handle_apply(const struct request *request);
