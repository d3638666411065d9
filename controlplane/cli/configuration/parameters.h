#pragma once

#include "controlplane/cli/configuration/tree.h"

#include <jansson.h>

/*
 * The parameters of `apply` that a file stands for. It checks keys and spellings; the daemon checks
 * what they mean. NULL after a failure, as of fail_at().
 */
json_t *parameters_of(const struct node *root, GError **error);
