/* Exact looks at objects: a HEAD or a GET each, and a request for tags where there may be some. */
#include "controlplane/store/s3/errand.h"
#include "controlplane/store/s3/listing.h"
#include "controlplane/store/s3/reads.h"
#include "controlplane/store/s3/tags.h"

#include <errno.h>

enum {
    LOOKS_AT_ONCE = 512
};

/* SeaweedFS answers so for a folder that has keys beneath it and no marker. */
#define ETAG_OF_NO_OBJECT "\"d41d8cd98f00b204e9800998ecf8427e-0\""

struct look {
    struct object *object;
    struct s3_request request;
    struct s3_request tagging; /* its `method` is NULL unless it was made */
};

struct round {
    struct bucket *bucket;
    size_t count;
    struct s3_request *requests[LOOKS_AT_ONCE];
};

static void perform(struct round *round)
{
    if (round->count > 0)
        s3_perform(round->bucket->client, round->requests, round->count);
    round->count = 0;
}

static void ask(struct round *round, struct s3_request *request, const char *method,
                const char *key)
{
    errand_init(request, round->bucket, method, key);
    round->requests[round->count++] = request;
}

static void ask_first(struct round *round, struct look *look)
{
    const struct object *object = look->object;

    ask(round, &look->request, object->content_max > 0 ? "GET" : "HEAD", object->key);
    look->request.reply_max = object->content_max;
    if (object->content_max > 0 && !object->is_size_known) {
        g_autofree char *range = g_strdup_printf("bytes=0-%zu", object->content_max - 1);

        s3_header(&look->request, "range", range);
    }
}

static bool is_get(const struct s3_request *request)
{
    return strcmp(request->method, "GET") == 0;
}

/* It is empty, archived or too long; or the GET may have been answered for a folder. */
static bool needs_head(const struct s3_request *request)
{
    struct item item;

    if (!is_get(request))
        return false;
    if (request->status / 100 != 2)
        return request->error == -ERANGE || request->error == -STORE_EARCHIVED;
    return request->error || object_item_of_reply(request, &item) || item.fingerprint.size == 0;
}

static bool is_absent(const struct s3_request *request)
{
    return request->error == -ENOENT ||
           (!request->error && g_strcmp0(s3_reply_header(request, "etag"), ETAG_OF_NO_OBJECT) == 0);
}

static bool is_known_to_tell_tags(const struct s3_request *request)
{
    const char *server = s3_reply_header(request, "server");

    return s3_reply_header(request, "x-amz-tagging-count") ||
           (server && (g_str_has_prefix(server, "MinIO") || g_str_has_prefix(server, "SeaweedFS") ||
                       g_str_has_prefix(server, "AmazonS3")));
}

static bool tells_of_tags(const struct s3_request *request)
{
    const char *count = s3_reply_header(request, "x-amz-tagging-count");

    return count && strcmp(count, "0") != 0;
}

/* The server has no tags, or none for these credentials; so a GET would tell of none either. */
static bool is_refusal(const struct s3_request *tagging)
{
    return tagging->error == -EOPNOTSUPP || tagging->error == -EACCES || tagging->status == 405;
}

/* A GET always tells whether there are tags. That a HEAD does must be known of the server. */
static void ask_for_tags(struct round *round, struct look *look)
{
    struct bucket_reads *reads = round->bucket->reads;
    const struct s3_request *request = &look->request;

    if (!is_get(request) && is_known_to_tell_tags(request))
        reads->tag_silence = SILENCE_MEANS_NO_TAGS;
    if (!tells_of_tags(request) && (is_get(request) || reads->tag_silence == SILENCE_MEANS_NO_TAGS))
        return;
    ask(round, &look->tagging, "GET", look->object->key);
    s3_query(&look->tagging, "tagging", "");
    if (reads->tag_silence != SILENCE_UNTRIED || tells_of_tags(request))
        return;
    /* Alone, since the answer may spare all the others. */
    perform(round);
    reads->tag_silence =
        look->tagging.error == -EOPNOTSUPP ? SILENCE_MEANS_NO_TAGS : SILENCE_MEANS_NOTHING;
}

static int read_tags(const struct look *look, char **tags)
{
    const struct s3_request *tagging = &look->tagging;

    if (!tagging->method || tagging->error == -ENODATA ||
        (is_refusal(tagging) && !tells_of_tags(&look->request)))
        return 0;
    if (tagging->error)
        return tagging->error;
    *tags = tags_of_document(s3_reply_body(tagging));
    return *tags ? 0 : -STORE_ESERVER;
}

static int conclude(struct look *look)
{
    struct object *object = look->object;
    struct s3_request *request = &look->request;
    g_autofree char *tags = NULL;
    int error = request->error ? request->error : read_tags(look, &tags);

    /* It has gone since the first request. */
    if (error == -ENOENT)
        return 0;
    if (!error)
        error = object_of_reply(object, request, tags);
    if (!error && is_get(request) && request->reply->len == object->attributes.size)
        object->content = g_byte_array_ref(request->reply);
    return error;
}

/* A 404 without a code may be about the bucket. `witness` is fetched once, for all the looks. */
static int confirm_bucket(struct bucket *bucket, struct listing *witness)
{
    if (witness->keys_max == 0) {
        witness->keys_max = 1;
        listings_fetch(bucket, witness, 1);
        listing_clear(witness);
    }
    return witness->error;
}

static void conclude_all(struct bucket *bucket, struct look *looks, size_t count)
{
    struct listing witness = {0};

    for (struct look *look = looks; look < looks + count; look++) {
        if (!is_absent(&look->request))
            look->object->error = conclude(look);
        else if (!*look->request.code)
            look->object->error = confirm_bucket(bucket, &witness);
        if (look->tagging.error == -EOPNOTSUPP)
            bucket->reads->tag_silence = SILENCE_MEANS_NO_TAGS;
        s3_request_clear(&look->request);
        if (look->tagging.method)
            s3_request_clear(&look->tagging);
    }
}

static void look_side_by_side(struct bucket *bucket, struct look *looks, size_t count)
{
    struct round round = {.bucket = bucket};

    for (size_t i = 0; i < count; i++)
        ask_first(&round, &looks[i]);
    perform(&round);
    for (size_t i = 0; i < count; i++) {
        if (needs_head(&looks[i].request)) {
            s3_request_clear(&looks[i].request);
            ask(&round, &looks[i].request, "HEAD", looks[i].object->key);
        }
    }
    perform(&round);
    for (size_t i = 0; i < count; i++) {
        if (!looks[i].request.error && !is_absent(&looks[i].request))
            ask_for_tags(&round, &looks[i]);
    }
    perform(&round);
    conclude_all(bucket, looks, count);
}

void objects_look(struct bucket *bucket, struct object *objects, size_t count)
{
    struct look *looks = g_new(struct look, MIN(count, LOOKS_AT_ONCE));

    for (struct object *object = objects; object < objects + count;) {
        size_t gathered = 0;

        for (; object < objects + count && gathered < LOOKS_AT_ONCE; object++) {
            int error = *object->key ? bucket_check_key(bucket, object->key) : -ENOENT;

            object->error = error == -ENOENT ? 0 : error;
            if (!error)
                looks[gathered++] = (struct look){.object = object};
        }
        look_side_by_side(bucket, looks, gathered);
    }
    g_free(looks);
}
