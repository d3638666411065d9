/* AES-256-GCM on the best instructions that this processor has. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef LINUX
#define LINUX /* without it the library's header leaves its keys unaligned */
#endif
#include <intel-ipsec-mb.h>

enum {
    GCM_KEY_SIZE = 32,
    GCM_NONCE_SIZE = 12,
    GCM_TAG_SIZE = 16,
};

struct gcm_key {
    struct gcm_key_data expanded;
};

/* `output` is `input` itself or does not overlap it. The tag follows the encrypted bytes. */
struct gcm_message {
    const uint8_t *nonce;
    const void *associated;
    size_t associated_size;
    const void *input;
    void *output;
    size_t size; /* without the tag */
};

/* NULL, or static text that says why the rest cannot be called. Call it first. */
const char *gcm_start(void);

void gcm_expand(struct gcm_key *key, const uint8_t bytes[GCM_KEY_SIZE]);
void gcm_encrypt(const struct gcm_key *key, const struct gcm_message *message);
/* Writes the output even if the tag is wrong. */
bool gcm_decrypt(const struct gcm_key *key, const struct gcm_message *message);
