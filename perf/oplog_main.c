/*
 * usage: oplog_main prepare URL | fill URL LIST | read URL FROM COUNT
 *
 * Writes and reads a backlog of events about the bucket `data`, in the collection meta.objects of a
 * mongodb:// server or the stream `events` of a nats:// one. `fill` adds an event for each key in
 * LIST, one a line and needing no escapes, and prints the FROM at which they begin. `read` is the
 * least that a follower can do: it receives them, and acknowledges those of NATS.
 */
#include <err.h>
#include <glib.h>
#include <inttypes.h>
#include <mongoc/mongoc.h>
#include <nats/nats.h>
#include <stdlib.h>
#include <string.h>

#define STREAM "events"
/* The fields that MinIO sends, with values of the usual lengths. */
#define EVENT                                                                                     \
    "{\"EventName\":\"s3:ObjectCreated:Put\",\"Key\":\"data/%s\",\"Records\":[{\"eventVersion\":" \
    "\"2.0\",\"eventSource\":\"minio:s3\",\"awsRegion\":\"\",\"eventTime\":"                      \
    "\"2027-01-01T00:00:00.000Z\",\"eventName\":\"s3:ObjectCreated:Put\",\"userIdentity\":{"      \
    "\"principalId\":\"lab-user\"},\"requestParameters\":{\"principalId\":\"lab-user\","          \
    "\"region\":\"\",\"sourceIPAddress\":\"192.0.2.1\"},\"responseElements\":{\"x-amz-id-2\":"    \
    "\"%064d\",\"x-amz-request-id\":\"%016d\",\"x-minio-deployment-id\":\"%036d\","               \
    "\"x-minio-origin-endpoint\":\"http://192.0.2.1:9000\"},\"s3\":{\"s3SchemaVersion\":\"1.0\"," \
    "\"configurationId\":\"Config\",\"bucket\":{\"name\":\"data\",\"ownerIdentity\":{"            \
    "\"principalId\":\"lab-user\"},\"arn\":\"arn:aws:s3:::data\"},\"object\":{\"key\":\"%s\","    \
    "\"size\":4096,\"eTag\":\"%032d\",\"contentType\":\"binary/octet-stream\",\"userMetadata\":{" \
    "\"content-type\":\"binary/octet-stream\"},\"sequencer\":\"%016d\"}},\"source\":{\"host\":"   \
    "\"192.0.2.1\",\"port\":\"\",\"userAgent\":\"lab\"}}]}"

enum {
    BATCH = 4096,
    PATIENCE_MS = 60000,
};

struct oplog {
    void (*prepare)(const char *url);
    uint64_t (*fill)(const char *url, GStrv keys);
    void (*read)(const char *url, uint64_t from, uint64_t count);
};

/* Takes `command`. Returns the oplog's time. */
static uint64_t command_mongodb(mongoc_client_t *client, const char *database, bson_t *command)
{
    bson_t reply;
    bson_error_t error;
    bson_iter_t time;
    uint32_t seconds = 0;
    uint32_t increment = 0;

    if (!mongoc_client_command_simple(client, database, command, NULL, &reply, &error))
        errx(1, "%s", error.message);
    if (bson_iter_init_find(&time, &reply, "operationTime"))
        bson_iter_timestamp(&time, &seconds, &increment);
    bson_destroy(&reply);
    bson_destroy(command);
    return (uint64_t)seconds << 32 | increment;
}

static void prepare_mongodb(const char *url)
{
    g_autofree char *of_set =
        g_strconcat(url, "/?replicaSet=lab&serverSelectionTryOnce=false", NULL);
    mongoc_client_t *node = mongoc_client_new(url);

    command_mongodb(node, "admin", BCON_NEW("replSetInitiate", "{", "}"));
    mongoc_client_destroy(node);

    mongoc_client_t *set = mongoc_client_new(of_set);
    command_mongodb(set, "meta", BCON_NEW("create", "objects"));
    mongoc_client_destroy(set);
}

static uint64_t fill_mongodb(const char *url, GStrv keys)
{
    mongoc_client_t *client = mongoc_client_new(url);
    mongoc_collection_t *objects = mongoc_client_get_collection(client, "meta", "objects");
    uint64_t before = command_mongodb(client, "meta", BCON_NEW("ping", BCON_INT32(1)));
    bson_error_t error;

    while (*keys) {
        g_autoptr(GPtrArray) batch = g_ptr_array_new_with_free_func((GDestroyNotify)bson_destroy);

        for (; *keys && batch->len < BATCH; keys++)
            g_ptr_array_add(batch,
                            BCON_NEW("bucket", "data", "key", BCON_UTF8(*keys), "size",
                                     BCON_INT64(4096), "etag", "00000000000000000000000000000000",
                                     "contentType", "binary/octet-stream", "owner", "lab-user"));
        if (!mongoc_collection_insert_many(objects, (const bson_t **)batch->pdata, batch->len, NULL,
                                           NULL, &error))
            errx(1, "%s", error.message);
    }
    mongoc_collection_destroy(objects);
    mongoc_client_destroy(client);
    return before + 1;
}

static void read_mongodb(const char *url, uint64_t from, uint64_t count)
{
    mongoc_client_t *client = mongoc_client_new(url);
    mongoc_collection_t *objects = mongoc_client_get_collection(client, "meta", "objects");
    bson_t *pipeline =
        BCON_NEW("0", "{", "$project", "{", "fullDocument.key", BCON_INT32(1), "}", "}");
    bson_t *options = BCON_NEW("startAtOperationTime", BCON_TIMESTAMP(from >> 32, (uint32_t)from),
                               "batchSize", BCON_INT32(BATCH));
    mongoc_change_stream_t *stream = mongoc_collection_watch(objects, pipeline, options);
    const bson_t *event;
    bson_error_t error;

    while (count > 0) {
        if (mongoc_change_stream_next(stream, &event))
            count--;
        else if (mongoc_change_stream_error_document(stream, &error, NULL))
            errx(1, "%s", error.message);
    }
    mongoc_change_stream_destroy(stream);
    bson_destroy(options);
    bson_destroy(pipeline);
    mongoc_collection_destroy(objects);
    mongoc_client_destroy(client);
}

static void check(natsStatus status)
{
    if (status != NATS_OK)
        errx(1, "%s", nats_GetLastError(NULL) ?: natsStatus_GetText(status));
}

/* It lasts as long as the program. */
static natsConnection *connection;

static jsCtx *reach_jetstream(const char *url)
{
    jsCtx *jetstream;
    jsOptions options;

    jsOptions_Init(&options);
    options.Wait = options.PublishAsync.StallWait = PATIENCE_MS;
    options.PublishAsync.MaxPending = BATCH;
    check(natsConnection_ConnectTo(&connection, url));
    check(natsConnection_JetStream(&jetstream, connection, &options));
    return jetstream;
}

static void prepare_nats(const char *url)
{
    jsCtx *jetstream = reach_jetstream(url);
    jsStreamConfig config;

    jsStreamConfig_Init(&config);
    config.Name = STREAM;
    check(js_AddStream(NULL, jetstream, &config, NULL, NULL));
    jsCtx_Destroy(jetstream);
}

static uint64_t fill_nats(const char *url, GStrv keys)
{
    jsCtx *jetstream = reach_jetstream(url);
    jsStreamInfo *stream;

    check(js_GetStreamInfo(&stream, jetstream, STREAM, NULL, NULL));

    uint64_t before = stream->State.LastSeq;
    for (; *keys; keys++) {
        g_autofree char *event = g_strdup_printf(EVENT, *keys, 0, 0, 0, *keys, 0, 0);

        check(js_PublishAsync(jetstream, STREAM, event, (int)strlen(event), NULL));
    }
    check(js_PublishAsyncComplete(jetstream, NULL));
    jsStreamInfo_Destroy(stream);
    jsCtx_Destroy(jetstream);
    return before + 1;
}

static void read_nats(const char *url, uint64_t from, uint64_t count)
{
    jsCtx *jetstream = reach_jetstream(url);
    natsSubscription *subscription;
    jsSubOptions options;

    jsSubOptions_Init(&options);
    options.Config.DeliverPolicy = js_DeliverByStartSequence;
    options.Config.OptStartSeq = from;
    options.Config.MaxAckPending = (int64_t)16 * BATCH;
    check(js_PullSubscribe(&subscription, jetstream, STREAM, "bare", NULL, &options, NULL));
    while (count > 0) {
        natsMsgList list;

        check(
            natsSubscription_Fetch(&list, subscription, (int)MIN(count, BATCH), PATIENCE_MS, NULL));
        for (int i = 0; i < list.Count; i++)
            check(natsMsg_Ack(list.Msgs[i], NULL));
        count -= (uint64_t)list.Count;
        natsMsgList_Destroy(&list);
    }
    check(natsConnection_Flush(connection));
    check(js_DeleteConsumer(jetstream, STREAM, "bare", NULL, NULL));
    natsSubscription_Destroy(subscription);
    jsCtx_Destroy(jetstream);
}

static GStrv read_list(const char *path)
{
    g_autofree char *text = NULL;

    if (!g_file_get_contents(path, &text, NULL, NULL))
        errx(1, "cannot read %s", path);
    return g_strsplit_set(g_strchomp(text), "\n", -1);
}

int main(int count, char **words)
{
    static const struct oplog mongodb = {prepare_mongodb, fill_mongodb, read_mongodb};
    static const struct oplog nats = {prepare_nats, fill_nats, read_nats};
    const struct oplog *oplog = count > 2 && g_str_has_prefix(words[2], "nats") ? &nats : &mongodb;

    mongoc_init();
    if (count == 3 && strcmp(words[1], "prepare") == 0) {
        oplog->prepare(words[2]);
    } else if (count == 4 && strcmp(words[1], "fill") == 0) {
        g_auto(GStrv) keys = read_list(words[3]);

        printf("%" PRIu64 "\n", oplog->fill(words[2], keys));
    } else if (count == 5 && strcmp(words[1], "read") == 0) {
        oplog->read(words[2], strtoull(words[3], NULL, 10), strtoull(words[4], NULL, 10));
    } else {
        errx(2, "usage: oplog_main prepare URL | fill URL LIST | read URL FROM COUNT");
    }
    return 0;
}
