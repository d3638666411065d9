/* The methods that name a key of a store: `stat` and `restore`. */
#pragma once

#include "controlplane/api/request.h"

void handle_stat(const struct request *request);
void handle_restore(const struct request *request);
