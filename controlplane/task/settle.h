/* What becomes of a flight once its offer is answered, or cannot be made. These free the flight. */
#pragma once

#include "controlplane/task/target.h"

void settle(struct flight *flight, const struct note *acknowledgement);
/* With the flight's own error. */
void settle_failed(struct flight *flight);

/* Is its version still the key's? This frees nothing. */
bool settle_is_current(const struct flight *flight);
