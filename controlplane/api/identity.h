/* The method `id`: the site's key, and its replacement. */
#pragma once

#include "controlplane/api/request.h"

void handle_id(const struct request *request);
