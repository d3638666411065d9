/* Read as a stream: building a tree of each event would take most of a feed's time. */
#include "controlplane/feed/s3_events.h"

#include "controlplane/store/s3/location.h"

#include <string.h>
#include <yajl/yajl_parse.h>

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

/* The values that matter. */
enum place {
    ELSEWHERE,
    ROOT,
    TEST_EVENT,
    RECORDS,
    RECORD,
    EVENT_NAME,
    S3,
    BUCKET,
    BUCKET_NAME,
    OBJECT,
    OBJECT_NAME,
};

static const struct {
    enum place parent;
    const char *member;
} PLACES[] = {
    [TEST_EVENT] = {ROOT, "Event"},
    [RECORDS] = {ROOT, "Records"},
    [EVENT_NAME] = {RECORD, "eventName"},
    [S3] = {RECORD, "s3"},
    [BUCKET] = {S3, "bucket"},
    [BUCKET_NAME] = {BUCKET, "name"},
    [OBJECT] = {S3, "object"},
    [OBJECT_NAME] = {OBJECT, "key"},
    [RECORD] = {RECORDS, NULL},
};

struct record {
    bool has_bucket;
    bool is_of_our_bucket;
    bool is_a_read;
    char *name;
};

struct reading {
    const struct s3_events *events;
    GPtrArray *keys;
    enum place within;      /* the innermost open object or array that matters */
    size_t depth_elsewhere; /* of those within it that do not */
    enum place next;        /* of the value that comes */
    struct record record;
    bool has_records;
    bool is_a_test;
    uint64_t ignored;
    uint64_t malformed;
};

static bool equals(const unsigned char *text, size_t length, const char *word)
{
    return length == strlen(word) && memcmp(text, word, length) == 0;
}

/* NULL if an escape is malformed, or stands for a NUL. */
static char *object_name(const struct s3_events *events, const unsigned char *text, size_t length)
{
    if (!g_utf8_validate_len((const char *)text, length, NULL))
        return NULL;

    g_autofree char *written = g_strndup((const char *)text, length);
    if (!events->is_form_encoded)
        return g_steal_pointer(&written);
    return g_uri_unescape_string(g_strdelimit(written, "+", ' '), NULL);
}

static void end_record(struct reading *reading)
{
    struct record record = reading->record;
    g_autofree char *name = record.name;

    reading->record = (struct record){0};
    if (!record.has_bucket || !name || strlen(name) > BUCKET_NAME_MAX) {
        reading->malformed++;
        return;
    }

    const char *key = bucket_key_of(&reading->events->folder, name);
    /* Taken for a hint, the event of Spate's own look would bring another look, for ever. */
    if (!key || !record.is_of_our_bucket || record.is_a_read)
        reading->ignored++;
    else
        g_ptr_array_add(reading->keys, g_strdup(key));
}

static enum place place_of_value(const struct reading *reading)
{
    if (reading->depth_elsewhere > 0)
        return ELSEWHERE;
    return reading->within == RECORDS ? RECORD : reading->next;
}

static int on_other_value(void *context)
{
    struct reading *reading = context;

    reading->malformed += place_of_value(reading) == RECORD;
    return true;
}

static int on_null(void *context)
{
    struct reading *reading = context;

    /* MinIO writes an empty list so. */
    reading->has_records |= place_of_value(reading) == RECORDS;
    return on_other_value(reading);
}

static int on_boolean(void *reading, int value)
{
    (void)value;
    return on_other_value(reading);
}

static int on_number(void *reading, const char *text, size_t length)
{
    (void)text, (void)length;
    return on_other_value(reading);
}

static int on_string(void *context, const unsigned char *text, size_t length)
{
    struct reading *reading = context;
    struct record *record = &reading->record;

    switch (place_of_value(reading)) {
    case TEST_EVENT:
        reading->is_a_test = equals(text, length, "s3:TestEvent");
        break;
    case EVENT_NAME:
        record->is_a_read = g_strstr_len((const char *)text, (gssize)length, "ObjectAccessed");
        break;
    case BUCKET_NAME:
        record->has_bucket = true;
        record->is_of_our_bucket = equals(text, length, reading->events->folder.name);
        break;
    case OBJECT_NAME:
        g_free(record->name);
        record->name = object_name(reading->events, text, length);
        break;
    default:
        break;
    }
    return on_other_value(reading);
}

static int on_member(void *context, const unsigned char *name, size_t length)
{
    struct reading *reading = context;

    if (reading->depth_elsewhere > 0)
        return true;
    reading->next = ELSEWHERE;
    for (enum place place = ROOT; place < G_N_ELEMENTS(PLACES); place++)
        if (PLACES[place].parent == reading->within && equals(name, length, PLACES[place].member))
            reading->next = place;
    return true;
}

static int on_object(void *context)
{
    struct reading *reading = context;
    enum place place = place_of_value(reading);

    if (place == ROOT || place == RECORD || place == S3 || place == BUCKET || place == OBJECT)
        reading->within = place;
    else
        reading->depth_elsewhere++;
    return true;
}

static int on_array(void *context)
{
    struct reading *reading = context;

    if (place_of_value(reading) == RECORDS) {
        reading->within = RECORDS;
        reading->has_records = true;
    } else {
        on_other_value(reading);
        reading->depth_elsewhere++;
    }
    return true;
}

static int on_end(void *context)
{
    struct reading *reading = context;

    if (reading->depth_elsewhere > 0) {
        reading->depth_elsewhere--;
        return true;
    }
    if (reading->within == RECORD)
        end_record(reading);
    reading->within = PLACES[reading->within].parent;
    return true;
}

static bool parse(struct reading *reading, struct bytes text)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_member,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t skipped =
        text.length >= mark && memcmp(text.data, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;

    if (text.length == 0)
        return false;

    yajl_handle parser = yajl_alloc(&callbacks, NULL, reading);
    bool is_json =
        yajl_parse(parser, text.data + skipped, text.length - skipped) == yajl_status_ok &&
        yajl_complete_parse(parser) == yajl_status_ok;

    yajl_free(parser);
    g_free(reading->record.name);
    return is_json;
}

bool s3_events_read(const struct s3_events *events, struct bytes text, GPtrArray *keys)
{
    struct reading reading = {events, keys, .next = ROOT};
    guint before = keys->len;

    if (!parse(&reading, text) || !(reading.has_records || reading.is_a_test)) {
        g_ptr_array_set_size(keys, (gint)before);
        events->counts->malformed++;
        return false;
    }
    events->counts->taken += keys->len - before;
    events->counts->ignored += reading.ignored + reading.is_a_test;
    events->counts->malformed += reading.malformed;
    return true;
}
