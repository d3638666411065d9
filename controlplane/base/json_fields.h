/* Reading JSON that may lack what is asked for. Any object or array may be NULL. */
#pragma once

#include <jansson.h>

/* NULL if it is no string. */
const char *json_text(const json_t *object, const char *field);
/* The same, but "" for NULL. */
const char *text_of(const json_t *object, const char *field);
/* The element of an array whose `field` has that text; or NULL. */
json_t *json_find(const json_t *array, const char *field, const char *text);
