/* `verify`: passes a steward's batches on as notifications, as fast as the client reads them. */
#pragma once

#include "controlplane/api/request.h"

void handle_verify(const struct request *request);
