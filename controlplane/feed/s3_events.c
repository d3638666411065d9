#include "controlplane/feed/s3_events.h"

#include "controlplane/store/s3/location.h"

#include <jansson.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct s3_events s3_events_of(const char *location, bool is_form_encoded,
                              struct feed_counts *counts)
{
    return (struct s3_events){
        {.name = location_bucket(location), .prefix = location_prefix(location)},
        is_form_encoded,
        counts,
    };
}

void s3_events_clear(struct s3_events *events)
{
    g_free(events->folder.name);
    g_free(events->folder.prefix);
}

static const char *text_at(const json_t *record, const char *part, const char *name)
{
    return json_string_value(
        json_object_get(json_object_get(json_object_get(record, "s3"), part), name));
}

/* NULL if an escape is malformed, or stands for a NUL. */
static char *object_name(const struct s3_events *events, const char *written)
{
    if (!written || !events->is_form_encoded)
        return g_strdup(written);

    g_autofree char *spaced = g_strdelimit(g_strdup(written), "+", ' ');
    return g_uri_unescape_string(spaced, NULL);
}

/* Taken for a hint, the event of Spate's own look would bring another look, for ever. */
static bool is_a_read(const json_t *record)
{
    const char *kind = json_string_value(json_object_get(record, "eventName"));

    return kind && strstr(kind, "ObjectAccessed");
}

static void read_record(const struct s3_events *events, const json_t *record, GPtrArray *keys)
{
    const char *bucket = text_at(record, "bucket", "name");
    g_autofree char *name = object_name(events, text_at(record, "object", "key"));

    if (!bucket || !name || strlen(name) > BUCKET_NAME_MAX) {
        events->counts->malformed++;
        return;
    }

    const char *key = bucket_key_of(&events->folder, name);
    if (!key || strcmp(bucket, events->folder.name) != 0 || is_a_read(record)) {
        events->counts->ignored++;
        return;
    }
    events->counts->taken++;
    g_ptr_array_add(keys, g_strdup(key));
}

static json_t *parse(struct bytes text)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t skipped =
        text.length >= mark && memcmp(text.data, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;

    /* No number matters here, so none may be too large. */
    return text.length > 0 ? json_loadb((const char *)text.data + skipped, text.length - skipped,
                                        JSON_DECODE_INT_AS_REAL, NULL)
                           : NULL;
}

bool s3_events_read(const struct s3_events *events, struct bytes text, GPtrArray *keys)
{
    json_auto_t *root = parse(text);
    const json_t *records = json_object_get(root, "Records");

    if (g_strcmp0(json_string_value(json_object_get(root, "Event")), "s3:TestEvent") == 0) {
        events->counts->ignored++;
        return true;
    }
    /* MinIO writes an empty list as null. */
    if (!json_is_array(records) && !json_is_null(records)) {
        events->counts->malformed++;
        return false;
    }
    for (size_t i = 0; i < json_array_size(records); i++)
        read_record(events, json_array_get(records, i), keys);
    return true;
}
