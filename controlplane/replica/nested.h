/* Some servers take both `x` and `x/y`, and then list only `x`. The later of the two is refused. */
#pragma once

#include "controlplane/replica/arrival.h"

/* Would the arrival, which has been judged, hide an object or be hidden? The steward's thread. */
bool nested_would_hide(const struct arrival *arrival);
