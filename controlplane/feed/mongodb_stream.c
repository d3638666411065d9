/*
 * It sends `aggregate` and `getMore` itself. libmongoc's change stream does not show where a batch
 * ends, so the last keys of each would wait for the next.
 */
#include "controlplane/feed/mongodb_stream.h"

#include "controlplane/base/error.h"
#include "controlplane/base/secret_file.h"
#include "controlplane/feed/feed.h"

#include <mongoc/mongoc.h>
#include <string.h>

#define LAPSE g_quark_from_static_string("spate-mongodb-lapse")

enum {
    EVENTS_PER_BATCH = FEED_BATCH_KEYS_MAX / MONGODB_KEYS_PER_EVENT,
    CONNECT_TIMEOUT_MS = 5000,
    SOCKET_TIMEOUT_MS = 10000,
    FENCE_TIMEOUT_MS = 5000,
    PATIENCE_MS = 60000, /* a set whose primary has frozen takes some 35 s to go on */
    WIRE_WITH_PRE_IMAGES = 17,
};

/* The server's. */
enum {
    CODE_UNAUTHORIZED = 13,
    CODE_TIME_EXPIRED = 50,
    CODE_NOT_ON_VIEW = 166,
    CODE_INVALID_TOKEN = 260,
    CODE_STREAM_FATAL = 280,
    CODE_HISTORY_LOST = 286,
    CODE_EVENT_TOO_LARGE = 10334,
    CODE_NO_REPLICA_SET = 40573,
};

struct mongodb_stream {
    const struct mongodb_address *address;
    const struct mongodb_events *events;
    unsigned slowness;
    int socket_timeout_ms;
    bool was_slow;

    mongoc_client_t *client;
    mongoc_client_session_t *session;
    bson_t *route; /* a cursor belongs to one session on one server */
    enum mongodb_images images;
    uint8_t collection[MONGODB_UUID_SIZE];
    int64_t cursor;
    bson_t reply; /* to the last command */
};

/* A token is a sort key in hexadecimal, which begins with the tag of a timestamp and its bytes. */
uint64_t mongodb_place_time(const struct mongodb_place *place)
{
    char digits[17];
    guint64 time = 0;

    if (!place->token || !g_str_has_prefix(place->token, "82") ||
        g_strlcpy(digits, place->token + 2, sizeof(digits)) < sizeof(digits))
        return 0;
    g_ascii_string_to_unsigned(digits, 16, 0, G_MAXUINT64, &time, NULL);
    return time;
}

bool mongodb_error_is_lapse(const GError *error)
{
    return error->domain == LAPSE;
}

static bool lapse(GError **error, const char *why)
{
    g_set_error_literal(error, LAPSE, 0, why);
    return false;
}

static bool outage(GError **error, const char *why)
{
    error_set(error, "cannot follow MongoDB: %s; trying again", why);
    return error_mark_outage(error);
}

static bool explain_server(const struct mongodb_address *address, const bson_error_t *cause,
                           GError **error)
{
    switch (cause->code) {
    case CODE_HISTORY_LOST:
        return lapse(error, "MongoDB's oplog has rolled past the feed's position, which costs a "
                            "scan; give the oplog room for the longest outage");
    case CODE_INVALID_TOKEN:
    case CODE_STREAM_FATAL:
    case CODE_EVENT_TOO_LARGE:
        g_set_error(error, LAPSE, 0,
                    "MongoDB cannot go on from the feed's position, which costs a scan: %s",
                    cause->message);
        return false;
    case CODE_NO_REPLICA_SET:
        return error_set(error, "the MongoDB server is standalone, and has no oplog; start it with "
                                "--replSet, and initiate the set");
    case CODE_NOT_ON_VIEW:
        return error_set(error, "%s.%s is a view, which has no changes; name its collection",
                         address->database, address->collection);
    case CODE_UNAUTHORIZED:
        return error_set(error,
                         "MongoDB does not let the feed read %s.%s; give its URL a USER@ who has "
                         "the role `read` there, and password_file=FILE",
                         address->database, address->collection);
    case CODE_TIME_EXPIRED:
        return outage(error, "a majority of the replica set does not answer its primary");
    default:
        return outage(error, cause->message);
    }
}

static bool explain(const struct mongodb_stream *stream, const bson_error_t *cause, GError **error)
{
    if (cause->domain == MONGOC_ERROR_SERVER)
        return explain_server(stream->address, cause, error);
    if (cause->domain == MONGOC_ERROR_CLIENT && cause->code == MONGOC_ERROR_CLIENT_AUTHENTICATE)
        return error_set(error,
                         "cannot log in to MongoDB (%s); check the URL's user, password_file and "
                         "authSource",
                         cause->message);
    return outage(error, cause->message);
}

/* Takes `command`. */
static bool run(struct mongodb_stream *stream, bson_t *command, GError **error)
{
    bson_error_t cause;

    bson_destroy(&stream->reply);

    bool succeeded =
        mongoc_client_command_with_opts(stream->client, stream->address->database, command, NULL,
                                        stream->route, &stream->reply, &cause);
    bson_destroy(command);
    return succeeded || explain(stream, &cause, error);
}

static bool find(const bson_t *document, const char *path, bson_type_t type, bson_iter_t *found)
{
    bson_iter_t top;

    return bson_iter_init(&top, document) && bson_iter_find_descendant(&top, path, found) &&
           bson_iter_type(found) == type;
}

/* 0 if the reply has none. */
static uint64_t time_at(const struct mongodb_stream *stream, const char *path)
{
    bson_iter_t found;
    uint32_t seconds = 0;
    uint32_t increment = 0;

    if (find(&stream->reply, path, BSON_TYPE_TIMESTAMP, &found))
        bson_iter_timestamp(&found, &seconds, &increment);
    return (uint64_t)seconds << 32 | increment;
}

int64_t mongodb_patience(const struct mongodb_address *address)
{
    mongoc_uri_t *uri = mongoc_uri_new(address->driver_url);
    int64_t milliseconds =
        mongoc_uri_get_option_as_int32(uri, MONGOC_URI_SERVERSELECTIONTIMEOUTMS, PATIENCE_MS);

    mongoc_uri_destroy(uri);
    return milliseconds * 1000;
}

static void set_defaults(struct mongodb_stream *stream, mongoc_uri_t *uri)
{
    int64_t timeout =
        mongoc_uri_get_option_as_int32(uri, MONGOC_URI_SOCKETTIMEOUTMS, SOCKET_TIMEOUT_MS);

    stream->socket_timeout_ms = (int)MIN(timeout << stream->slowness, INT32_MAX);
    mongoc_uri_set_option_as_int32(uri, MONGOC_URI_SOCKETTIMEOUTMS, stream->socket_timeout_ms);
    if (!mongoc_uri_has_option(uri, MONGOC_URI_CONNECTTIMEOUTMS))
        mongoc_uri_set_option_as_int32(uri, MONGOC_URI_CONNECTTIMEOUTMS, CONNECT_TIMEOUT_MS);
    /* Else a lone host would be followed even when it is no longer the primary. */
    if (!mongoc_uri_has_option(uri, MONGOC_URI_DIRECTCONNECTION))
        mongoc_uri_set_option_as_bool(uri, MONGOC_URI_DIRECTCONNECTION, false);
    if (!mongoc_uri_get_appname(uri))
        mongoc_uri_set_appname(uri, "spate");
}

/* The file is read for each connection, so that a new password needs no restart. */
static bool set_password(const char *file, mongoc_uri_t *uri, GError **error)
{
    g_autofree char *password = secret_file_read(file, error);

    return password && (mongoc_uri_set_password(uri, password) ||
                        error_set(error, "the password in %s is not UTF-8", file));
}

static bool make_client(struct mongodb_stream *stream, GError **error)
{
    const char *file = stream->address->password_file;
    mongoc_uri_t *uri = mongoc_uri_new(stream->address->driver_url);
    bson_error_t cause = {0};

    set_defaults(stream, uri);
    if (!file || set_password(file, uri, error)) {
        stream->client = mongoc_client_new_from_uri_with_error(uri, &cause);
        if (!stream->client)
            explain(stream, &cause, error);
    }
    mongoc_uri_destroy(uri);
    return stream->client &&
           mongoc_client_set_error_api(stream->client, MONGOC_ERROR_API_VERSION_2);
}

static bool reach_primary(struct mongodb_stream *stream, GError **error)
{
    bson_error_t cause;
    bson_iter_t wire;
    mongoc_server_description_t *server =
        mongoc_client_select_server(stream->client, true, NULL, &cause);

    if (!server)
        return explain(stream, &cause, error);
    if (find(mongoc_server_description_hello_response(server), "maxWireVersion", BSON_TYPE_INT32,
             &wire) &&
        bson_iter_int32(&wire) >= WIRE_WITH_PRE_IMAGES)
        stream->images = IMAGES_OFF;
    stream->route = BCON_NEW("serverId", BCON_INT32((int32_t)mongoc_server_description_id(server)));

    bool is_standalone = strcmp(mongoc_server_description_type(server), "Standalone") == 0;
    mongoc_server_description_destroy(server);
    if (is_standalone)
        return explain_server(stream->address, &(bson_error_t){.code = CODE_NO_REPLICA_SET}, error);
    stream->session = mongoc_client_start_session(stream->client, NULL, &cause);
    return (stream->session &&
            mongoc_client_session_append(stream->session, stream->route, &cause)) ||
           explain(stream, &cause, error);
}

/* MongoDB would follow a collection that is not there, and a misspelt name would go unnoticed. */
static bool find_collection(struct mongodb_stream *stream, GError **error)
{
    const struct mongodb_address *address = stream->address;
    const bson_t *reply = &stream->reply;
    const uint8_t *uuid = NULL;
    uint32_t length = 0;
    bson_iter_t found;

    if (!run(stream,
             BCON_NEW("listCollections", BCON_INT32(1), "filter", "{", "name",
                      BCON_UTF8(address->collection), "}"),
             error))
        return false;
    if (!find(reply, "cursor.firstBatch.0", BSON_TYPE_DOCUMENT, &found))
        return error_set(error,
                         "MongoDB has no collection %s.%s; create it, or mend the feed's URL",
                         address->database, address->collection);
    if (find(reply, "cursor.firstBatch.0.info.uuid", BSON_TYPE_BINARY, &found))
        bson_iter_binary(&found, NULL, &length, &uuid);
    if (length == MONGODB_UUID_SIZE)
        memcpy(stream->collection, uuid, length);
    if (find(reply, "cursor.firstBatch.0.options.changeStreamPreAndPostImages.enabled",
             BSON_TYPE_BOOL, &found) &&
        bson_iter_bool(&found))
        stream->images = IMAGES_ON;
    return true;
}

/* The server itself would go on from a token of another replica set, or of its own future. */
static bool check_place(const struct mongodb_stream *stream, const struct mongodb_place *place,
                        GError **error)
{
    uint64_t now = time_at(stream, "$clusterTime.clusterTime");

    if (memcmp(place->collection, stream->collection, MONGODB_UUID_SIZE) != 0)
        return lapse(error, "the MongoDB collection was made anew, which costs a scan");
    if (now > 0 && mongodb_place_time(place) >> 32 > (now >> 32) + 1)
        return lapse(error, "MongoDB's oplog ends before the feed's position, as after a restore, "
                            "which costs a scan");
    return true;
}

static bool start_cursor(struct mongodb_stream *stream, const char *token, GError **error)
{
    bson_t *pipeline = mongodb_events_pipeline(stream->events, stream->images, token);
    bson_t *command =
        BCON_NEW("aggregate", BCON_UTF8(stream->address->collection), "pipeline",
                 BCON_ARRAY(pipeline), "cursor", "{", "batchSize", BCON_INT32(0), "}");
    bson_iter_t id;

    bson_destroy(pipeline);
    if (!run(stream, command, error))
        return false;
    if (!find(&stream->reply, "cursor.id", BSON_TYPE_INT64, &id))
        return outage(error, "it opened no cursor");
    stream->cursor = bson_iter_int64(&id);
    return true;
}

bool mongodb_stream_open(struct mongodb_stream *stream, const struct mongodb_place *place,
                         GError **error)
{
    return make_client(stream, error) && reach_primary(stream, error) &&
           find_collection(stream, error) && (!place->token || check_place(stream, place, error)) &&
           start_cursor(stream, place->token, error);
}

static bool read_events(const struct mongodb_stream *stream, struct mongodb_harvest *harvest)
{
    bson_iter_t batch;
    bson_iter_t events;
    bson_iter_t event;

    if (!find(&stream->reply, "cursor.nextBatch", BSON_TYPE_ARRAY, &batch) ||
        !bson_iter_recurse(&batch, &events))
        return false;
    for (unsigned count = 0; bson_iter_next(&events); count++) {
        if (count == EVENTS_PER_BATCH || !BSON_ITER_HOLDS_DOCUMENT(&events) ||
            !bson_iter_recurse(&events, &event))
            return false;
        mongodb_events_read(stream->events, &event, harvest);
        harvest->is_full = count + 1 == EVENTS_PER_BATCH;
    }
    return true;
}

/* A batch's own token also passes what the server has filtered out. */
static bool move_place(const struct mongodb_stream *stream, struct mongodb_place *place)
{
    struct mongodb_place next = {0};
    bson_iter_t token;

    if (find(&stream->reply, "cursor.postBatchResumeToken._data", BSON_TYPE_UTF8, &token))
        next.token = g_strdup(bson_iter_utf8(&token, NULL));
    if (!next.token || mongodb_place_time(&next) == 0 || strlen(next.token) > MONGODB_TOKEN_MAX) {
        g_free(next.token);
        return false;
    }
    memcpy(next.collection, stream->collection, MONGODB_UUID_SIZE);
    g_free(place->token);
    *place = next;
    return true;
}

bool mongodb_stream_read(struct mongodb_stream *stream, int wait_ms,
                         struct mongodb_harvest *harvest, struct mongodb_place *place,
                         GError **error)
{
    int64_t began = g_get_monotonic_time();
    bson_t *command = BCON_NEW("getMore", BCON_INT64(stream->cursor), "collection",
                               BCON_UTF8(stream->address->collection), "batchSize",
                               BCON_INT32(EVENTS_PER_BATCH), "maxTimeMS", BCON_INT32(wait_ms));

    if (!run(stream, command, error)) {
        stream->was_slow = (g_get_monotonic_time() - began) / 1000 >= stream->socket_timeout_ms / 2;
        return false;
    }
    if (read_events(stream, harvest) && (harvest->is_invalidated || move_place(stream, place)))
        return true;
    return lapse(error, "MongoDB sent a batch of changes that cannot be read, which costs a scan");
}

/*
 * For a linearizable read the primary writes a note in the oplog, and has a majority confirm it. So
 * writes that only the primary has are covered, and a primary that was deposed cannot answer.
 */
bool mongodb_stream_fence(struct mongodb_stream *stream, uint64_t *time, GError **error)
{
    bson_t *command =
        BCON_NEW("find", BCON_UTF8(stream->address->collection), "limit", BCON_INT32(1),
                 "projection", "{", "_id", BCON_INT32(1), "}", "readConcern", "{", "level",
                 "linearizable", "}", "maxTimeMS", BCON_INT32(FENCE_TIMEOUT_MS));

    if (!run(stream, command, error))
        return false;
    *time = time_at(stream, "operationTime");
    return *time > 0 || outage(error, "it does not tell the time of its oplog");
}

bool mongodb_stream_was_slow(const struct mongodb_stream *stream)
{
    return stream->was_slow;
}

struct mongodb_stream *mongodb_stream_new(const struct mongodb_address *address,
                                          const struct mongodb_events *events, unsigned slowness)
{
    /* A bson_t is aligned more strictly than malloc() promises. */
    struct mongodb_stream *stream =
        g_aligned_alloc0(1, sizeof(*stream), G_ALIGNOF(struct mongodb_stream));

    stream->address = address;
    stream->events = events;
    stream->slowness = slowness;
    bson_init(&stream->reply);
    return stream;
}

/* The end of the session takes its cursor along. */
void mongodb_stream_free(struct mongodb_stream *stream)
{
    bson_destroy(&stream->reply);
    bson_destroy(stream->route);
    mongoc_client_session_destroy(stream->session);
    mongoc_client_destroy(stream->client);
    g_aligned_free(stream);
}
