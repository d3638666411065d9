#pragma once

#include "controlplane/cli/top/pane.h"

/* A row for each target of each task. Adds their rates to `*total_rate`. */
struct pane targets_pane(const json_t *status, struct trends *trends, double *total_rate);
