#include "controlplane/store/s3/copy.h"

#include "controlplane/store/forms.h"
#include "controlplane/store/key.h"
#include "controlplane/store/s3/writes.h"
#include "controlplane/store/s3/xml.h"
#include "controlplane/store/xattrs.h"

#include <errno.h>
#include <inttypes.h>

enum {
    PARTS_AT_ONCE = 8,
};

static void name_source(const struct bucket *bucket, struct s3_request *request,
                        const struct object *source)
{
    g_autofree char *path = g_strconcat("/", bucket->name, "/", bucket->prefix, source->key, NULL);
    g_autofree char *escaped = g_uri_escape_string(path, "/", false);

    s3_header(request, "x-amz-copy-source", escaped);
    s3_header(request, "x-amz-copy-source-if-match", source->etag);
    request->may_fail_inside = true;
}

static void ask_for_part(const struct bucket *bucket, const struct object *source,
                         const struct multipart *upload, uint32_t part, struct s3_request *request)
{
    uint64_t offset = layout_offset(&upload->layout, part);
    g_autofree char *range = g_strdup_printf("bytes=%" PRIu64 "-%" PRIu64, offset,
                                             offset + layout_length(&upload->layout, part) - 1);

    errand_init(request, bucket, "PUT", upload->key);
    multipart_address(upload, request, part);
    name_source(bucket, request, source);
    /* A range is refused for a small source. */
    if (upload->layout.parts > 1)
        s3_header(request, "x-amz-copy-source-range", range);
}

static int copy_some_parts(struct bucket *bucket, const struct object *source,
                           const struct multipart *upload, uint32_t first, struct receipt *receipts)
{
    struct s3_request requests[PARTS_AT_ONCE];
    struct s3_request *batch[PARTS_AT_ONCE] = {0};
    uint32_t count = MIN(PARTS_AT_ONCE, upload->layout.parts - first);
    int result = 0;

    for (uint32_t i = 0; i < count; i++) {
        batch[i] = &requests[i];
        ask_for_part(bucket, source, upload, first + i, &requests[i]);
    }
    s3_perform(bucket->client, batch, count);
    for (uint32_t i = 0; i < count; i++) {
        if (result == 0)
            result = requests[i].error;
        if (result == 0)
            receipts[first + i].etag = xml_find(s3_reply_body(&requests[i]), "CopyPartResult/ETag");
        if (result == 0 && !receipts[first + i].etag)
            result = -STORE_ESERVER;
        s3_request_clear(&requests[i]);
    }
    return result;
}

/* In place of a condition: the caller's look is as old as the copy has taken. */
static int look_again(struct bucket *bucket, const char *key, const struct publication *publication)
{
    struct object found;
    int result = bucket_look_at(bucket, key, &found);

    if (result == 0 && g_strcmp0(found.etag, publication->displaced) != 0)
        result = -ESTALE;
    object_clear(&found);
    return result;
}

/* `creation` is a dressed POST, which this clears. */
static int copy_in_parts(struct bucket *bucket, const struct object *source,
                         const struct multipart *wanted, struct s3_request *creation,
                         struct publication *publication)
{
    struct roster *roster = bucket->writes->roster;
    struct enrolment *enrolment = NULL;
    uint32_t parts = wanted->layout.parts;
    int result = roster_begin(roster, &(struct enrolment){.upload = *wanted}, creation, &enrolment);

    s3_request_clear(creation);
    if (result < 0)
        return result;

    struct receipt *receipts = g_new0(struct receipt, parts);

    for (uint32_t first = 0; first < parts && result == 0; first += PARTS_AT_ONCE)
        result = copy_some_parts(bucket, source, &enrolment->upload, first, receipts);
    publication->is_conditional &= bucket->traits.completes_conditionally;
    if (result == 0 && !publication->is_conditional && !publication->replaces_anything)
        result = look_again(bucket, wanted->key, publication);
    if (result == 0)
        result = multipart_complete(bucket, &enrolment->upload, receipts, publication);
    (result == 0 ? roster_completed : roster_abort)(roster, enrolment);
    receipts_free(receipts, parts);
    return result;
}

/* `request` is a PUT, which this clears. */
static int copy_whole(struct bucket *bucket, const struct object *source,
                      struct s3_request *request, struct publication *publication)
{
    name_source(bucket, request, source);
    publication_begin(publication, request);

    int result = bucket_ask_for(bucket, request, "CopyObjectResult/ETag", &publication->etag);

    publication_end(publication, request);
    s3_request_clear(request);
    return result;
}

static int replace_whole(struct bucket *bucket, const struct object *source, struct store_op *op,
                         struct publication *publication)
{
    struct s3_request request;

    errand_init(&request, bucket, "PUT", op->key);
    op->dropped |= object_dress(bucket, &request, op, 0);
    s3_header(&request, "x-amz-metadata-directive", "REPLACE");
    if (bucket->traits.holds_tags)
        s3_header(&request, "x-amz-tagging-directive", "REPLACE");
    return copy_whole(bucket, source, &request, publication);
}

/* 0 if the server does not tell. */
static uint64_t first_part_size(struct bucket *bucket, const struct object *object)
{
    struct s3_request request;

    errand_init(&request, bucket, "HEAD", object->key);
    s3_query(&request, "partNumber", "1");

    const char *length =
        errand_run(&request, bucket) == 0 ? s3_reply_header(&request, "content-length") : NULL;
    uint64_t size = length ? g_ascii_strtoull(length, NULL, 10) : 0;

    s3_request_clear(&request);
    return size;
}

static struct layout layout_for(struct bucket *bucket, const struct object *source)
{
    struct object_facts facts = source->attributes.object;

    if (facts.etag.parts > 1 && facts.part_size == 0)
        facts.part_size = first_part_size(bucket, source);
    return layout_of_copy(source->item.fingerprint.size, &facts);
}

/* MinIO ignores a condition on a copy's target, but not on a completion. */
static bool needs_completion(const struct bucket *bucket, const struct store_op *op)
{
    return store_op_takes_other_key(op) && bucket->writable &&
           bucket->traits.completes_conditionally && !g_str_has_suffix(op->key, "/");
}

int copy_dressed(struct bucket *bucket, const struct object *source, struct store_op *op,
                 struct publication *publication)
{
    struct multipart upload = {(char *)op->key, .layout = layout_for(bucket, source)};
    struct s3_request creation;

    /* An imprint is bound to a count of parts, and MinIO's copy in place keeps the old one. */
    if (upload.layout.parts == 0 &&
        (source->attributes.object.etag.parts > 0 || needs_completion(bucket, op)))
        upload.layout.parts = 1;
    if (upload.layout.parts > 0) {
        errand_init(&creation, bucket, "POST", op->key);
        op->dropped |= object_dress(bucket, &creation, op, upload.layout.parts);
        return copy_in_parts(bucket, source, &upload, &creation, publication);
    }

    int result = replace_whole(bucket, source, op, publication);

    /* A server that takes conditions on a PUT need not take them on a copy. */
    if (result != -EOPNOTSUPP || !publication->is_conditional)
        return result;
    publication->is_conditional = false;
    return replace_whole(bucket, source, op, publication);
}

static void add_unescaped(GString *document, const char *element, const char *escaped)
{
    g_autofree char *text = g_uri_unescape_string(escaped, NULL);

    document_add(document, element, text ? text : escaped);
}

static GString *tagging_of(struct bytes query)
{
    GString *document = g_string_new("<Tagging xmlns=\"" S3_XMLNS "\"><TagSet>");
    g_autofree char *text = g_strndup((const char *)query.data, query.length);

    for (char *rest = text; rest;) {
        char *value = strsep(&rest, "&");
        const char *key = strsep(&value, "=");

        g_string_append(document, "<Tag>");
        add_unescaped(document, "Key", key);
        add_unescaped(document, "Value", value ? value : "");
        g_string_append(document, "</Tag>");
    }
    return g_string_append(document, "</TagSet></Tagging>");
}

int copy_tags(struct bucket *bucket, const struct store_op *op)
{
    struct bytes query = {0};
    bool has_tags = xattrs_find(op->xattrs, FORM_TAGS_XATTR, &query) && query.length > 0 &&
                    !(op->dropped & 1U << DROPPED_TAGS);
    g_autoptr(GString) document = has_tags ? tagging_of(query) : NULL;
    struct s3_request request;

    errand_init(&request, bucket, has_tags ? "PUT" : "DELETE", op->key);
    s3_query(&request, "tagging", "");
    if (has_tags) {
        s3_header(&request, "content-type", "application/xml");
        errand_carry(&request, document->str);
    }

    int result = errand_run(&request, bucket);

    s3_request_clear(&request);
    return result;
}

char *copy_aside_name(const struct bucket *bucket, const char *key,
                      const struct fingerprint *fingerprint)
{
    time_t modified = (time_t)(fingerprint->changed_ns / 1000000000U);
    struct tm utc = {0};
    char moment[32];

    gmtime_r(&modified, &utc);
    strftime(moment, sizeof(moment), "%Y%m%dT%H%M%SZ", &utc);

    g_autofree char *folder = g_strdup_printf(KEY_RESERVED "/conflicts/%s.%" PRIu64 "/", moment,
                                              fingerprint->id ^ fingerprint->details);
    bool fits = strlen(bucket->prefix) + strlen(folder) + strlen(key) <= BUCKET_NAME_MAX;
    g_autofree char *digest =
        fits ? NULL : g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);

    return g_strconcat(folder, fits ? key : digest, NULL);
}

static int copy_as_it_is(struct bucket *bucket, const struct object *object, const char *to)
{
    struct publication publication = {.replaces_anything = true};
    struct s3_request request;
    bool is_whole = object->item.fingerprint.size <= LAYOUT_PART_MAX;
    int result;

    errand_init(&request, bucket, is_whole ? "PUT" : "POST", to);
    if (is_whole) {
        result = copy_whole(bucket, object, &request, &publication);
    } else {
        struct multipart upload = {(char *)to, .layout = layout_for(bucket, object)};
        struct store_op same = {.key = to,
                                .attributes = object->attributes,
                                .xattrs = {object->xattrs->data, object->xattrs->len}};

        object_dress(bucket, &request, &same, -1);
        result = copy_in_parts(bucket, object, &upload, &request, &publication);
    }
    g_free(publication.etag);
    return result;
}

int copy_aside(struct bucket *bucket, const struct object *object, struct store_op *op)
{
    g_autofree char *name = copy_aside_name(bucket, object->key, &object->item.fingerprint);
    int result = copy_as_it_is(bucket, object, name);

    if (result == 0)
        op->kept_as = g_steal_pointer(&name);
    return result;
}
