/* The checksum that a server is to check on one request's content. */
#pragma once

#include "controlplane/store/s3/client.h"

#include <openssl/evp.h>

enum seal_kind {
    SEAL_KNOWN_MD5,
    SEAL_MD5,
    SEAL_CRC32C,
    SEAL_TRAILER, /* a CRC32C that follows the content, which is then sent in frames */
};

struct seal {
    enum seal_kind kind;
    uint32_t crc32c;
    uint8_t md5[16];
    EVP_MD_CTX *hashing;
};

/* What a framed body has at some offset: `text`, or if that is empty, content. */
struct frame {
    char text[48];
    uint64_t offset; /* in the content */
    uint64_t length;
    bool is_last; /* it holds the checksum, so all content must have been added */
};

/* Content comes in order. */
void seal_add(struct seal *seal, struct bytes content);
void seal_end(struct seal *seal);
/* Sets the headers and the body's length. After seal_end(), unless it is known or a trailer. */
void seal_request(const struct seal *seal, struct s3_request *request, uint64_t length);
/* Does the ETag in a reply show that the server holds other content? */
bool seal_is_contradicted(const struct seal *seal, const struct s3_request *request);

/* In base64. The caller g_free()s it. */
char *seal_crc32c_text(uint32_t crc32c);
/* For a body that is all there. */
void seal_small_body(struct s3_request *request, struct bytes body);

struct frame seal_frame_at(uint32_t crc32c, uint64_t length, uint64_t offset);
