/* `spate export`. */
#pragma once

#include <jansson.h>

void print_export(const json_t *configuration);
