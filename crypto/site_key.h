/* A site's Ed25519 key, and the one word by which other sites know it. Any thread. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PUBLIC_KEY_SIZE = 32,
    PUBLIC_KEY_WORD_SIZE = 63, /* with its NUL */
};

struct public_key {
    uint8_t bytes[PUBLIC_KEY_SIZE];
};

struct site_key;

/*
 * Loads `home`/site.key, or creates it (mode 0600, durable on return) if there is none. A file that
 * is there is never replaced. Blocks. On failure returns NULL, with one line in `error`.
 */
struct site_key *site_key_open(const char *home, char *error, size_t error_size);

/*
 * Puts a new key in place of `key`, first in the locked directory `home` and then in memory, where
 * its word and its public half keep their addresses. A crash leaves the old file or the new one.
 * Blocks, and no other thread may use `key` meanwhile. Returns 0 once that is durable, or a
 * negative errno; if only the last sync has failed, the key `is_replaced` all the same.
 */
int site_key_rotate(struct site_key *key, int home, bool *is_replaced);

/* A key that lives only in memory. NULL on failure. */
struct site_key *site_key_generate(void);

void site_key_free(struct site_key *key);

/* These live as long as `key`. The word is what `spate id` prints. */
const char *site_key_word(const struct site_key *key);
const struct public_key *site_key_public(const struct site_key *key);
EVP_PKEY *site_key_private(const struct site_key *key);

/* False unless `source` is an Ed25519 key. */
bool public_key_of(const EVP_PKEY *source, struct public_key *key);

/* "spate1" and 56 lower-case letters and digits, which hold the key and a check. */
void public_key_format(const struct public_key *key, char word[PUBLIC_KEY_WORD_SIZE]);

/*
 * Returns NULL and fills `key`, or static text that says what is wrong with the word and what to
 * do. Each key has exactly one word, so words that parse may be compared with strcmp.
 */
const char *public_key_parse(const char *word, struct public_key *key);
