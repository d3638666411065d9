/* Prints one JSON object whose first member is an array too long to hold. */
#pragma once

#include <jansson.h>

struct json_stream {
    const char *name; /* of the array */
    size_t count;
};

void json_stream_add(struct json_stream *stream, const json_t *element);
/* `rest` has the other members; it may be NULL. */
void json_stream_end(const struct json_stream *stream, json_t *rest);
