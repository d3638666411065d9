#pragma once

#include <jansson.h>
#include <stdint.h>

/* A new object with what this process uses. What /proc does not tell is left out. */
json_t *process_figures(int64_t started_seconds);
