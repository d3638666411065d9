/* What an S3 server answers, and what Spate keeps in a bucket. */
#include "controlplane/store/forms.h"
#include "controlplane/store/s3/credentials.h"
#include "controlplane/store/s3/endpoint.h"
#include "controlplane/store/s3/enrolment.h"
#include "controlplane/store/s3/errand.h"
#include "controlplane/store/s3/imprint.h"
#include "controlplane/store/s3/listing.h"
#include "controlplane/store/s3/object.h"
#include "controlplane/store/s3/outcome.h"
#include "controlplane/store/s3/tags.h"
#include "controlplane/store/xattrs.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

#define TOKEN "SESSIONTOKEN"

static struct bucket bucket = {.name = "bucket", .prefix = "folder/"};
static struct bytes reply_body;

/* Stands in for the client: every request is answered with the input. */
void s3_perform(struct s3_client *client, struct s3_request *const *requests, size_t count)
{
    (void)client;
    for (size_t i = 0; i < count; i++) {
        requests[i]->status = 200;
        g_byte_array_append(requests[i]->reply, reply_body.data, reply_body.length);
    }
}

static bool read_listing(struct bytes input, struct encoder *again)
{
    struct listing listing = {0};
    bool is_read = listing_parse(&bucket, input, &listing) == 0;

    (void)again;
    for (guint i = 0; is_read && i < listing.entries->len; i++) {
        const struct store_lookup *entry = listing_entry(&listing, i);

        g_assert(entry->error || (*entry->key && strlen(entry->key) <= KEY_MAX));
    }
    listing_clear(&listing);
    return is_read;
}

static void sow_listing(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>true"
                   "</IsTruncated><NextContinuationToken>t</NextContinuationToken><Contents>"
                   "<Key>folder/a+b%2F</Key><Size>5</Size><LastModified>2026-01-02T03:04:05.000Z"
                   "</LastModified><ETag>&quot;0123456789abcdef0123456789abcdef-2&quot;</ETag>"
                   "</Contents><Contents><Key>folder/.spate/x</Key></Contents></ListBucketResult>");
    fuzz_seed_text("<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>");
}

static bool read_parts(struct bytes input, struct encoder *again)
{
    struct multipart upload = {"key", "id", {15, 10, 2}, true};
    struct receipt *receipts = g_new0(struct receipt, 2);

    (void)again;
    reply_body = input;

    bool is_read = multipart_list(&bucket, &upload, receipts, 2) == 0;

    receipts_free(receipts, 2);
    return is_read;
}

static void sow_parts(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("<ListPartsResult><IsTruncated>true</IsTruncated><Part><PartNumber>1"
                   "</PartNumber><Size>10</Size><ETag>a</ETag><ChecksumCRC32C>b</ChecksumCRC32C>"
                   "</Part><Part><PartNumber>2</PartNumber><Size>5</Size><ETag>c</ETag>"
                   "<ChecksumCRC32C>d</ChecksumCRC32C></Part></ListPartsResult>");
}

/* A line with the status, lines of "name:value", an empty line and the body. */
static void make_reply(struct s3_request *request, struct bytes input)
{
    g_autofree char *text = fuzz_text(input);
    g_auto(GStrv) parts = g_strsplit(text, "\n\n", 2);
    g_auto(GStrv) lines = g_strsplit(parts[0] ? parts[0] : "", "\n", -1);

    s3_request_init(request, "HEAD", "folder/key");
    request->status = (int)(g_ascii_strtoull(text, NULL, 10) % 1000);
    for (char **line = lines; *line; line++) {
        const char *colon = strchr(*line, ':');

        if (colon) {
            g_ptr_array_add(request->reply_headers, g_ascii_strdown(*line, colon - *line));
            g_ptr_array_add(request->reply_headers, g_strdup(colon + 1));
        }
    }
    if (parts[0] && parts[1])
        g_byte_array_append(request->reply, (const uint8_t *)parts[1], strlen(parts[1]));
}

static void cross_to_tree(const char *name, const struct object *object)
{
    struct guise file = {.xattrs = g_byte_array_new()};
    struct bytes xattrs = {object->xattrs->data, object->xattrs->len};

    if (form_file(name, &object->attributes, xattrs, 0, 0, &file) == 0) {
        g_assert(file.attributes.mode <= 07777 && file.attributes.modified.tv_nsec >= 0 &&
                 file.attributes.modified.tv_nsec < 1000000000);
        g_assert_true(xattrs_are_valid((struct bytes){file.xattrs->data, file.xattrs->len}));
    }
    g_byte_array_unref(file.xattrs);
}

static bool read_object(struct bytes input, struct encoder *again)
{
    g_auto(s3_request) request;
    struct object object = {.key = "key"};

    (void)again;
    make_reply(&request, input);

    g_autofree char *tags = tags_of_document(s3_reply_body(&request));
    bool is_read = object_of_reply(&object, &request, tags) == 0;

    if (is_read) {
        cross_to_tree("key", &object);
        cross_to_tree("key/", &object);
        cross_to_tree("key" FORM_LINK_SUFFIX, &object);
    }
    object_clear(&object);
    return is_read;
}

static void sow_object(struct encoder *out)
{
    struct store_op op = {.key = "key", .attributes = SAMPLE_ATTRIBUTES, .edition = {{1, 2, 3}}};
    g_autofree char *imprint = imprint_write(&op, 0);
    g_autofree char *reply = g_strconcat(
        "200\netag:\"0123456789abcdef0123456789abcdef\"\ncontent-length:5\n"
        "last-modified:Fri, 02 Jan 2026 03:04:05 GMT\ncontent-type:text/plain\n"
        "x-amz-meta-mode:100644\nx-amz-meta-uid:1\nx-amz-meta-gid:2\nx-amz-meta-colour:red\n"
        "x-amz-meta-mtime:1700000000.5\nx-amz-meta-spate:",
        imprint,
        "\n\n<Tagging><TagSet><Tag><Key>a</Key><Value>b c</Value></Tag></TagSet></Tagging>", NULL);

    (void)out;
    fuzz_seed_text(reply);
    fuzz_seed_text("206\netag:W/\"x\"\ncontent-range:bytes 0-4/10\nx-amz-storage-class:GLACIER\n"
                   "last-modified:Fri, 02 Jan 2026 03:04:05 GMT\n"
                   "x-amz-meta-mtime:2026-01-02T03:04:05.5Z\nx-amz-server-side-encryption:AES256");
}

static bool read_failure(struct bytes input, struct encoder *again)
{
    struct endpoint endpoint = {.shown = "the server", .region = "us-east-1"};
    struct credentials credentials = {"KEYID", "SECRET", TOKEN, "a profile", 0};
    g_auto(s3_request) request;

    (void)again;
    make_reply(&request, input);
    request.may_fail_inside = true;
    outcome_of_reply(&request, &endpoint, &credentials);
    g_assert(request.status / 100 == 2 || request.error < 0);
    if (request.error)
        fuzz_assert_printable(request.problem);
    return request.code[0] != '\0';
}

static void sow_failure(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("403\n\n<Error><Code>AccessDenied</Code><Message>" TOKEN "</Message></Error>");
    fuzz_seed_text("200\n\n<Error><Code>SlowDown</Code></Error>");
    fuzz_seed_text("301\nx-amz-bucket-region:eu-west-1\n\n"
                   "<Error><Code>PermanentRedirect</Code><Region>eu-west-1</Region></Error>");
}

static bool read_tags(struct bytes input, struct encoder *again)
{
    char *tags = tags_of_query(input);

    if (tags)
        fuzz_put_text(again, tags);
    return tags != NULL;
}

static void sow_tags(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("b=c%20d&a=&e+f=%C3%A9");
}

static bool read_enrolment(struct bytes input, struct encoder *again)
{
    if (input.length >= sizeof(uint64_t)) {
        size_t covered = input.length - sizeof(uint64_t);

        fuzz_mend_checksum((uint8_t *)input.data + covered, input.data, covered);
    }

    struct enrolment *enrolment = enrolment_decode(input);

    if (!enrolment)
        return false;
    fuzz_put_bytes(again, enrolment_encode(enrolment));
    enrolment_free(enrolment);
    return true;
}

static void sow_enrolment(struct encoder *out)
{
    (void)out;
    fuzz_seed_bytes(enrolment_encode(
        &(struct enrolment){{"key", "id", {25, 10, 3}, true}, {{1, 2, 3}}, {10, 7}, .used = 9}));
}

const struct fuzz_parser fuzz_parsers[] = {
    {"listing", read_listing, sow_listing},
    {"parts", read_parts, sow_parts},
    {"object", read_object, sow_object},
    {"failure", read_failure, sow_failure},
    {"tags", read_tags, sow_tags},
    {"enrolment", read_enrolment, sow_enrolment},
    {0},
};
