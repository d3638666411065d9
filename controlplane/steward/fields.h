/* Sets the fields of what operators read. Text and keys come out printable. */
#pragma once

#include <jansson.h>
#include <stdint.h>

void field_number(json_t *object, const char *name, uint64_t number);
/* NULL gives null, as does a time of 0. */
void field_text(json_t *object, const char *name, const char *text);
void field_key(json_t *object, const char *name, const char *key);
void field_time(json_t *object, const char *name, uint64_t seconds);
