#pragma once

#include "controlplane/cli/command.h"

/* Prints the list a page at a time; or, with --clear, returns that call's result. */
json_t *list_conflicts(const struct invocation *invocation, GError **error);
void print_cleared(const json_t *result);
