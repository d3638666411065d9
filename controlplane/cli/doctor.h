#pragma once

#include "controlplane/cli/command.h"

/*
 * Returns the report, and also sets `error` if it has a failure. With no daemon, the report is of
 * what can be told without one.
 */
json_t *ask_doctor(const struct invocation *invocation, GError **error);

void print_findings(const json_t *report);
void print_bench(const json_t *result);
