#include "controlplane/cli/json_stream.h"

void json_stream_add(struct json_stream *stream, const json_t *element)
{
    if (stream->count++ == 0)
        printf("{\n  \"%s\": [\n    ", stream->name);
    else
        fputs(",\n    ", stdout);
    json_dumpf(element, stdout, 0);
}

void json_stream_end(const struct json_stream *stream, json_t *rest)
{
    if (stream->count == 0)
        printf("{\n  \"%s\": []", stream->name);
    else
        fputs("\n  ]", stdout);
    for (void *at = json_object_iter(rest); at; at = json_object_iter_next(rest, at)) {
        printf(",\n  \"%s\": ", json_object_iter_key(at));
        json_dumpf(json_object_iter_value(at), stdout, JSON_ENCODE_ANY);
    }
    puts("\n}");
}
