#pragma once

#include "controlplane/cli/configuration/tree.h"

/*
 * The line that the daemon's refusal is about, or 0. A refusal begins with the entry at fault, as
 * "task dr"; within that, it is the line whose option or value is the first to be named.
 */
unsigned blame_line(const struct node *root, const char *refusal);
