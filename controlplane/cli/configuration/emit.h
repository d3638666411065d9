#pragma once

#include <jansson.h>

/*
 * As YAML in block style, with each scalar on one line and fit for a terminal. Strings are as
 * text_escape() gives them. The caller g_free()s it.
 */
char *emit_yaml(json_t *value);
