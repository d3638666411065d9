#include "controlplane/store/s3/multipart.h"

#include "controlplane/store/s3/xml.h"

#include <errno.h>

#define LISTED_PART "ListPartsResult/Part"

struct listing {
    const struct multipart *upload;
    struct receipt *receipts;
    uint32_t count;

    struct receipt found; /* of the part that is being read */
    uint64_t number;
    uint64_t size;

    uint64_t highest;
    bool is_truncated;
    bool is_of_parts; /* by the last element to end, which is the root */
};

static void receipt_clear(struct receipt *receipt)
{
    g_clear_pointer(&receipt->etag, g_free);
    g_clear_pointer(&receipt->crc32c, g_free);
}

void receipts_free(struct receipt *receipts, size_t count)
{
    for (size_t i = 0; receipts && i < count; i++)
        receipt_clear(&receipts[i]);
    g_free(receipts);
}

static void query_number(struct s3_request *request, const char *name, unsigned number)
{
    char text[16];

    g_snprintf(text, sizeof(text), "%u", number);
    s3_query(request, name, text);
}

int multipart_create(struct bucket *bucket, struct multipart *upload, struct s3_request *request)
{
    s3_query(request, "uploads", "");
    if (upload->has_crc32c)
        s3_header(request, "x-amz-checksum-algorithm", "CRC32C");
    return bucket_ask_for(bucket, request, "InitiateMultipartUploadResult/UploadId", &upload->id);
}

void multipart_address(const struct multipart *upload, struct s3_request *request, uint32_t part)
{
    query_number(request, "partNumber", part + 1);
    s3_query(request, "uploadId", upload->id);
}

static void take_listed_part(struct listing *listing)
{
    uint64_t part = listing->number - 1;

    if (part < listing->count && listing->size == layout_length(&listing->upload->layout, part)) {
        receipt_clear(&listing->receipts[part]);
        listing->receipts[part] = listing->found;
        listing->found = (struct receipt){0};
    }
    receipt_clear(&listing->found);
    listing->highest = MAX(listing->highest, listing->number);
    listing->number = listing->size = 0;
}

static void replace_text(char **text, const char *by)
{
    g_free(*text);
    *text = by[0] ? g_strdup(by) : NULL;
}

static void visit_listed(void *context, const char *path, const char *text)
{
    struct listing *listing = context;

    if (strcmp(path, LISTED_PART "/PartNumber") == 0)
        listing->number = g_ascii_strtoull(text, NULL, 10);
    else if (strcmp(path, LISTED_PART "/Size") == 0)
        listing->size = g_ascii_strtoull(text, NULL, 10);
    else if (strcmp(path, LISTED_PART "/ETag") == 0)
        replace_text(&listing->found.etag, text);
    else if (strcmp(path, LISTED_PART "/ChecksumCRC32C") == 0 && listing->upload->has_crc32c)
        replace_text(&listing->found.crc32c, text);
    else if (strcmp(path, LISTED_PART) == 0)
        take_listed_part(listing);
    else if (strcmp(path, "ListPartsResult/IsTruncated") == 0)
        listing->is_truncated = strcmp(text, "true") == 0;
    listing->is_of_parts = strcmp(path, "ListPartsResult") == 0;
}

static int list_page(struct bucket *bucket, struct listing *listing)
{
    uint64_t marker = listing->highest;
    struct s3_request request;

    errand_init(&request, bucket, "GET", listing->upload->key);
    s3_query(&request, "uploadId", listing->upload->id);
    if (marker > 0)
        query_number(&request, "part-number-marker", marker);
    listing->is_truncated = false;

    int result = errand_run(&request, bucket);

    if (result == 0 &&
        (!xml_visit(s3_reply_body(&request), visit_listed, listing) || !listing->is_of_parts ||
         (listing->is_truncated && listing->highest == marker)))
        result = -STORE_ESERVER;
    receipt_clear(&listing->found);
    s3_request_clear(&request);
    return result;
}

int multipart_list(struct bucket *bucket, const struct multipart *upload, struct receipt *receipts,
                   uint32_t count)
{
    struct listing listing = {upload, receipts, .count = count};
    int result;

    do
        result = list_page(bucket, &listing);
    while (result == 0 && listing.is_truncated && listing.highest < count);
    for (uint32_t i = 0; i < count && result == 0; i++) {
        if (!receipts[i].etag || (upload->has_crc32c && !receipts[i].crc32c))
            result = -ENOENT;
    }
    return result;
}

int multipart_complete(struct bucket *bucket, const struct multipart *upload,
                       const struct receipt *receipts, struct publication *publication)
{
    g_autoptr(GString) body = g_string_new("<CompleteMultipartUpload xmlns=\"" S3_XMLNS "\">");
    struct s3_request request;

    for (uint32_t i = 0; i < upload->layout.parts; i++) {
        g_string_append_printf(body, "<Part><PartNumber>%u</PartNumber>", i + 1);
        document_add(body, "ETag", receipts[i].etag);
        if (upload->has_crc32c)
            document_add(body, "ChecksumCRC32C", receipts[i].crc32c);
        g_string_append(body, "</Part>");
    }
    g_string_append(body, "</CompleteMultipartUpload>");
    errand_init(&request, bucket, "POST", upload->key);
    s3_query(&request, "uploadId", upload->id);
    s3_header(&request, "content-type", "application/xml");
    publication_begin(publication, &request);
    request.body = (struct bytes){(const uint8_t *)body->str, body->len};

    int result =
        bucket_ask_for(bucket, &request, "CompleteMultipartUploadResult/ETag", &publication->etag);

    /* AWS completes no upload that has met a conflict, so it must not be kept as a partial. */
    if (strcmp(request.code, "ConditionalRequestConflict") == 0)
        result = -ESTALE;
    publication_end(publication, &request);
    s3_request_clear(&request);
    return result;
}

int multipart_abort(struct bucket *bucket, const struct multipart *upload)
{
    struct s3_request request;

    errand_init(&request, bucket, "DELETE", upload->key);
    s3_query(&request, "uploadId", upload->id);

    int result = errand_run(&request, bucket) == -ENOENT ? 0 : request.error;

    s3_request_clear(&request);
    return result;
}
