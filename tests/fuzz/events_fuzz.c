/* What outside oplogs say: S3's notifications, and MongoDB's change events. */
#include "controlplane/feed/mongodb_events.h"
#include "controlplane/feed/nats_progress.h"
#include "controlplane/feed/s3_events.h"
#include "tests/fuzz/fuzz.h"

#define LOCATION "s3://bucket/folder"

static void check_keys(const GPtrArray *keys)
{
    for (guint i = 0; i < keys->len; i++) {
        size_t length = strlen(keys->pdata[i]);

        g_assert(length > 0 && length <= KEY_MAX);
    }
}

static bool read_notification(struct bytes input, struct encoder *again)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);

    (void)again;
    for (int is_form_encoded = 0; is_form_encoded <= 1; is_form_encoded++) {
        struct feed_counts counts = {0};
        struct s3_events events = s3_events_of(LOCATION, is_form_encoded, &counts);

        s3_events_read(&events, input, keys);
        s3_events_clear(&events);
    }
    check_keys(keys);
    return keys->len > 0;
}

static void sow_notification(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("{\"Records\":[{\"eventName\":\"s3:ObjectCreated:Put\",\"s3\":{\"bucket\":"
                   "{\"name\":\"bucket\"},\"object\":{\"key\":\"folder/a+b%2F\",\"size\":5}}},"
                   "{\"eventName\":\"ObjectAccessed:Get\",\"x\":[null,true,1.5]}],"
                   "\"Event\":\"s3:TestEvent\"}");
}

static void harvest_from(const bson_t *event, char *key_field, struct mongodb_harvest *harvest)
{
    struct mongodb_address address = {.key_field = key_field, .bucket_field = "bucket"};
    struct mongodb_events *events = mongodb_events_new(&address, LOCATION);
    bson_iter_t fields;

    if (bson_iter_init(&fields, event))
        mongodb_events_read(events, &fields, harvest);
    mongodb_events_free(events);
}

static bool read_change(struct bytes input, struct encoder *again)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    struct mongodb_harvest harvest = {.keys = keys};
    bson_t event;

    (void)again;
    if (!bson_init_static(&event, input.data, input.length))
        return false;
    harvest_from(&event, "_id", &harvest);
    harvest_from(&event, "value.key", &harvest);
    check_keys(keys);
    return keys->len > 0;
}

static void sow_change(struct encoder *out)
{
    (void)out;
    for (const char *const *kind = (const char *[]){"insert", "update", "delete", NULL}; *kind;
         kind++) {
        g_autofree char *json = g_strdup_printf(
            "{\"operationType\":\"%s\",\"documentKey\":{\"_id\":\"folder/a\"},\"touched\":[\"x\"],"
            "\"fullDocumentBeforeChange\":{\"_id\":\"folder/a\",\"value\":{\"key\":\"folder/b\"}},"
            "\"fullDocument\":{\"bucket\":\"bucket\",\"value\":{\"key\":\"folder/c\"}}}",
            *kind);
        bson_t *event = bson_new_from_json((const uint8_t *)json, -1, NULL);

        fuzz_seed(bson_get_data(event), event->len);
        bson_destroy(event);
    }
}

static bool read_nats_position(struct bytes input, struct encoder *again)
{
    g_autoptr(GBytes) position = g_bytes_new_static(input.data, input.length);
    struct nats_progress progress = nats_progress_decode(position);

    fuzz_put_bytes(again, nats_progress_encode(&progress));
    return true;
}

static void sow_nats_position(struct encoder *out)
{
    (void)out;
    fuzz_seed_bytes(nats_progress_encode(&(struct nats_progress){5, 9, 3, 4, 10, true}));
}

const struct fuzz_parser fuzz_parsers[] = {
    {"notification", read_notification, sow_notification},
    {"change", read_change, sow_change},
    {"nats_position", read_nats_position, sow_nats_position},
    {0},
};
