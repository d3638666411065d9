#include "crypto/site_key.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>

#define FAMILY "spate"
#define PREFIX FAMILY "1"
#define ADVICE "; copy the whole word that `spate id` prints at that site"

enum {
    PREFIX_SIZE = sizeof(PREFIX) - 1,
    CHECK_SIZE = 3,
    BITS_PER_LETTER = 5,
    LETTERS = (PUBLIC_KEY_SIZE + CHECK_SIZE) * 8 / BITS_PER_LETTER,
};
_Static_assert(PREFIX_SIZE + LETTERS + 1 == PUBLIC_KEY_WORD_SIZE, "the word fills its buffer");

static const char ALPHABET[] = "abcdefghijklmnopqrstuvwxyz234567";

bool public_key_of(const EVP_PKEY *source, struct public_key *key)
{
    size_t size = sizeof(key->bytes);

    return EVP_PKEY_is_a(source, "ED25519") &&
           EVP_PKEY_get_raw_public_key(source, key->bytes, &size) == 1;
}

void public_key_format(const struct public_key *key, char word[PUBLIC_KEY_WORD_SIZE])
{
    uint8_t bytes[PUBLIC_KEY_SIZE + SHA256_DIGEST_LENGTH] = {0};

    memcpy(bytes, key->bytes, PUBLIC_KEY_SIZE);
    SHA256(key->bytes, PUBLIC_KEY_SIZE, bytes + PUBLIC_KEY_SIZE);
    memcpy(word, PREFIX, PREFIX_SIZE);
    for (size_t letter = 0; letter < LETTERS; letter++) {
        size_t bit = letter * BITS_PER_LETTER;
        unsigned pair = (unsigned)bytes[bit / 8] << 8 | bytes[bit / 8 + 1];

        word[PREFIX_SIZE + letter] = ALPHABET[(pair >> (16 - BITS_PER_LETTER - bit % 8)) % 32];
    }
    word[PREFIX_SIZE + LETTERS] = '\0';
}

static void decode_letters(const char *letters, struct public_key *key)
{
    unsigned pending = 0;
    unsigned pending_bits = 0;

    for (size_t size = 0; size < PUBLIC_KEY_SIZE; letters++) {
        pending = pending << BITS_PER_LETTER | (unsigned)(strchr(ALPHABET, *letters) - ALPHABET);
        pending_bits += BITS_PER_LETTER;
        if (pending_bits >= 8) {
            pending_bits -= 8;
            key->bytes[size++] = (uint8_t)(pending >> pending_bits);
        }
    }
}

const char *public_key_parse(const char *word, struct public_key *key)
{
    char expected[PUBLIC_KEY_WORD_SIZE];

    if (strncmp(word, PREFIX, PREFIX_SIZE) != 0) {
        if (strncmp(word, FAMILY, strlen(FAMILY)) == 0 && word[strlen(FAMILY)] > '1' &&
            word[strlen(FAMILY)] <= '9')
            return "it comes from a newer version of Spate; upgrade this site";
        return "it does not begin with " PREFIX ADVICE;
    }
    const char *letters = word + PREFIX_SIZE;
    if (strlen(letters) != LETTERS)
        return strlen(letters) < LETTERS ? "it is too short" ADVICE : "it is too long" ADVICE;
    if (strspn(letters, ALPHABET) != LETTERS)
        return "it is mistyped" ADVICE;
    decode_letters(letters, key);
    public_key_format(key, expected);
    return strcmp(word, expected) == 0 ? NULL : "it is mistyped" ADVICE;
}
