/* SHA-256, on any thread. */
#pragma once

#include "controlplane/store/item.h"

#include <openssl/evp.h>

enum {
    SHA256_SHORT_MAX = 60 * 1024
};

struct sha256 {
    uint8_t bytes[32];
};

/*
 * Hashes separate messages of up to SHA256_SHORT_MAX bytes side by side, which is up to twice as
 * fast as one after another.
 */
void sha256_many(const struct bytes *messages, size_t count, struct sha256 *sums);

/* For one message of any length, which is given to EVP_DigestUpdate(). */
EVP_MD_CTX *sha256_begin(void);
/* Frees `context`. */
struct sha256 sha256_end(EVP_MD_CTX *context);
