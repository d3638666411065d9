/* The lists beneath the targets. */
#pragma once

#include "controlplane/cli/top/pane.h"

struct pane links_pane(const json_t *status, struct trends *trends);
struct pane stores_pane(const json_t *status);
struct pane members_pane(const json_t *status);
struct pane cores_pane(const json_t *status, struct trends *trends);
struct pane errors_pane(const json_t *status);
