#pragma once

#include "controlplane/doctor/chart.h"

void check_descriptors(const struct chart *chart);

/* That it runs, and that its changes are seen. Its free space is check_space()'s. */
void check_store(const struct chart *chart, const struct store_config *store);

/* Names the targets that are blocked. */
void check_targets(const struct chart *chart);
