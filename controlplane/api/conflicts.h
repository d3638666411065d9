#pragma once

#include "controlplane/api/request.h"

void handle_conflicts(const struct request *request);
