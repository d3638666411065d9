#pragma once

#include <jansson.h>

/* The changes that `apply` reports, as the lines of `spate export` that go and come. */
void print_diff(const json_t *changes);
