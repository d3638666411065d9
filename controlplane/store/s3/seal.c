#include "controlplane/store/s3/seal.h"

#include "controlplane/store/s3/object.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <stdio.h>

#define CRC32C_HEADER "x-amz-checksum-crc32c"
#define FRAME_END "\r\n"
#define LAST_FRAME_FORMAT "0\r\n" CRC32C_HEADER ":%s\r\n\r\n"

enum {
    FRAME_CONTENT = 1 << 20,
};

static EVP_MD_CTX *hashing_of(struct seal *seal)
{
    if (!seal->hashing) {
        seal->hashing = EVP_MD_CTX_new();
        EVP_DigestInit_ex(seal->hashing, EVP_md5(), NULL);
    }
    return seal->hashing;
}

void seal_add(struct seal *seal, struct bytes content)
{
    if (seal->kind == SEAL_MD5)
        EVP_DigestUpdate(hashing_of(seal), content.data, content.length);
    else if (seal->kind != SEAL_KNOWN_MD5)
        seal->crc32c = ~crc32_iscsi((uint8_t *)content.data, (int)content.length, ~seal->crc32c);
}

void seal_end(struct seal *seal)
{
    if (seal->kind == SEAL_MD5)
        EVP_DigestFinal_ex(hashing_of(seal), seal->md5, NULL);
    g_clear_pointer(&seal->hashing, EVP_MD_CTX_free);
}

char *seal_crc32c_text(uint32_t crc32c)
{
    uint32_t big_endian = GUINT32_TO_BE(crc32c);

    return g_base64_encode((const uint8_t *)&big_endian, sizeof(big_endian));
}

static uint64_t frame_size(uint64_t content)
{
    return snprintf(NULL, 0, "%" PRIx64 FRAME_END FRAME_END, content) + content;
}

/* Up to the frame that has the checksum. */
static uint64_t framed_length(uint64_t length)
{
    uint64_t rest = length % FRAME_CONTENT;

    return length / FRAME_CONTENT * frame_size(FRAME_CONTENT) + (rest > 0 ? frame_size(rest) : 0);
}

static struct frame text_frame(const char *text, size_t from, bool is_last)
{
    struct frame frame = {.is_last = is_last};

    frame.length = g_strlcpy(frame.text, text + MIN(from, strlen(text)), sizeof(frame.text));
    return frame;
}

struct frame seal_frame_at(uint32_t crc32c, uint64_t length, uint64_t offset)
{
    char text[sizeof(((struct frame *)NULL)->text)];

    if (offset >= framed_length(length)) {
        g_autofree char *sum = seal_crc32c_text(crc32c);

        snprintf(text, sizeof(text), LAST_FRAME_FORMAT, sum);
        return text_frame(text, offset - framed_length(length), true);
    }
    uint64_t start = offset / frame_size(FRAME_CONTENT) * FRAME_CONTENT;
    uint64_t within = offset % frame_size(FRAME_CONTENT);
    uint64_t content = MIN(length - start, FRAME_CONTENT);
    size_t head = snprintf(text, sizeof(text), "%" PRIx64 FRAME_END, content);

    if (within < head)
        return text_frame(text, within, false);
    if (within >= head + content)
        return text_frame(FRAME_END, within - head - content, false);
    return (struct frame){.offset = start + within - head, .length = head + content - within};
}

static void announce_trailer(struct s3_request *request, uint64_t length)
{
    g_autofree char *decoded_length = g_strdup_printf("%" PRIu64, length);
    uint64_t framed = framed_length(length);

    s3_header(request, "content-encoding", "aws-chunked");
    s3_header(request, "x-amz-content-sha256", "STREAMING-UNSIGNED-PAYLOAD-TRAILER");
    s3_header(request, "x-amz-decoded-content-length", decoded_length);
    s3_header(request, "x-amz-trailer", CRC32C_HEADER);
    request->body.length = framed + seal_frame_at(0, length, framed).length;
}

void seal_request(const struct seal *seal, struct s3_request *request, uint64_t length)
{
    if (seal->kind == SEAL_TRAILER) {
        announce_trailer(request, length);
        return;
    }
    bool is_crc = seal->kind == SEAL_CRC32C;
    g_autofree char *text =
        is_crc ? seal_crc32c_text(seal->crc32c) : g_base64_encode(seal->md5, sizeof(seal->md5));

    s3_header(request, is_crc ? CRC32C_HEADER : "content-md5", text);
    request->body.length = length;
}

void seal_small_body(struct s3_request *request, struct bytes body)
{
    struct seal seal = {.kind = SEAL_MD5};

    seal_add(&seal, body);
    seal_end(&seal);
    seal_request(&seal, request, body.length);
    request->body = body;
}

bool seal_is_contradicted(const struct seal *seal, const struct s3_request *request)
{
    struct etag etag;

    return (seal->kind == SEAL_KNOWN_MD5 || seal->kind == SEAL_MD5) &&
           object_md5_of_reply(request, &etag) &&
           memcmp(etag.digest, seal->md5, sizeof(seal->md5)) != 0;
}
