#include "crypto/seal.h"

#include "crypto/gcm.h"

#include <endian.h>
#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/kdf.h>
#include <openssl/params.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* RFC 9001, section 6.6. */
static const uint64_t CONFIDENTIALITY_LIMIT = UINT64_C(1) << 23;
static const uint64_t INTEGRITY_LIMIT = UINT64_C(1) << 52;

enum {
    KEPT_KEYS = 3, /* previous, current and next */
};

struct packet_key {
    struct gcm_key gcm;
    uint8_t iv[GCM_NONCE_SIZE];
};

struct sealer {
    struct packet_key key;
    struct seal_secret next_secret;
    uint64_t generation;
    uint64_t packets_per_key;
    uint64_t sealed;       /* with this key */
    uint64_t first_number; /* no lower number was sealed with this key */
    uint64_t next_number;
    bool peer_has_key;
    bool expired;
};

struct opener {
    /* Generation g is at g % KEPT_KEYS. The next is ready, so that time does not tell of a turn. */
    struct packet_key keys[KEPT_KEYS];
    struct seal_secret next_secret;
    uint64_t generation;
    uint64_t turned_at;     /* the number of the packet that made this generation current */
    uint64_t failures_left; /* 0: expired */
};

/* HKDF-Expand-Label of RFC 8446, with SHA-256 and no context. */
static bool expand_label(const struct seal_secret *secret, const char *label, uint8_t *output,
                         size_t size)
{
    static const char prefix[] = "tls13 ";
    int mode = EVP_KDF_HKDF_MODE_EXPAND_ONLY;
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_int(OSSL_KDF_PARAM_MODE, &mode),
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret, sizeof(*secret)),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_PREFIX, (void *)prefix, strlen(prefix)),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_LABEL, (void *)label, strlen(label)),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF *kdf = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_TLS1_3_KDF, NULL);
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(kdf);
    bool derived = context && EVP_KDF_derive(context, output, size, parameters) == 1;

    EVP_KDF_CTX_free(context);
    EVP_KDF_free(kdf);
    return derived;
}

/* Makes the key of `secret`, and replaces the secret with the next generation's. */
static bool derive_key(struct seal_secret *secret, struct packet_key *key)
{
    uint8_t bytes[GCM_KEY_SIZE];
    struct seal_secret next;
    bool derived = expand_label(secret, "quic key", bytes, sizeof(bytes)) &&
                   expand_label(secret, "quic iv", key->iv, sizeof(key->iv)) &&
                   expand_label(secret, "quic ku", next.bytes, sizeof(next.bytes));

    if (derived) {
        gcm_expand(&key->gcm, bytes);
        *secret = next;
    }
    OPENSSL_cleanse(bytes, sizeof(bytes));
    OPENSSL_cleanse(&next, sizeof(next));
    return derived;
}

static void make_nonce(const struct packet_key *key, uint64_t number, uint8_t *nonce)
{
    const size_t fixed = GCM_NONCE_SIZE - sizeof(number);
    uint64_t tail;

    memcpy(&tail, key->iv + fixed, sizeof(tail));
    tail ^= htobe64(number);
    memcpy(nonce, key->iv, fixed);
    memcpy(nonce + fixed, &tail, sizeof(tail));
}

static uint64_t limit_within(uint64_t wanted, uint64_t most)
{
    return wanted > 0 && wanted < most ? wanted : most;
}

static void *allocate_keys(size_t size)
{
    void *keys = seal_unsupported() ? NULL : aligned_alloc(alignof(struct packet_key), size);

    return keys ? memset(keys, 0, size) : NULL;
}

static void free_keys(void *keys, size_t size)
{
    if (keys)
        OPENSSL_cleanse(keys, size);
    free(keys);
}

const char *seal_unsupported(void)
{
    return gcm_start();
}

struct sealer *sealer_new(const struct seal_secret *secret, const struct seal_limits *limits)
{
    struct sealer *sealer = allocate_keys(sizeof(*sealer));

    if (!sealer)
        return NULL;
    sealer->packets_per_key =
        limit_within(limits ? limits->packets_per_key : 0, CONFIDENTIALITY_LIMIT / 2);
    sealer->next_secret = *secret;
    if (!derive_key(&sealer->next_secret, &sealer->key)) {
        sealer_free(sealer);
        return NULL;
    }
    return sealer;
}

void sealer_free(struct sealer *sealer)
{
    free_keys(sealer, sizeof(*sealer));
}

unsigned sealer_phase(const struct sealer *sealer)
{
    return sealer->generation & 1;
}

uint64_t sealer_generation(const struct sealer *sealer)
{
    return sealer->generation;
}

void sealer_acknowledged(struct sealer *sealer, uint64_t number)
{
    if (number >= sealer->first_number && number < sealer->next_number)
        sealer->peer_has_key = true;
}

static void turn_sealer(struct sealer *sealer)
{
    sealer->expired = !derive_key(&sealer->next_secret, &sealer->key);
    sealer->generation++;
    sealer->sealed = 0;
    sealer->first_number = sealer->next_number;
    sealer->peer_has_key = false;
}

int sealer_seal(struct sealer *sealer, const struct seal_header *header, const void *plain,
                size_t size, void *sealed)
{
    uint8_t nonce[GCM_NONCE_SIZE];

    if (sealer->expired)
        return -EKEYEXPIRED;
    if (header->number < sealer->next_number || header->number == UINT64_MAX ||
        header->phase != sealer_phase(sealer))
        return -EINVAL;
    make_nonce(&sealer->key, header->number, nonce);
    gcm_encrypt(&sealer->key.gcm,
                &(struct gcm_message){nonce, header->bytes, header->size, plain, sealed, size});
    sealer->next_number = header->number + 1;
    sealer->sealed++;
    if (sealer->sealed >= (sealer->peer_has_key ? sealer->packets_per_key : CONFIDENTIALITY_LIMIT))
        turn_sealer(sealer);
    return 0;
}

struct opener *opener_new(const struct seal_secret *secret, const struct seal_limits *limits)
{
    struct opener *opener = allocate_keys(sizeof(*opener));

    if (!opener)
        return NULL;
    opener->failures_left = limit_within(limits ? limits->failed_tags : 0, INTEGRITY_LIMIT);
    opener->next_secret = *secret;
    if (!derive_key(&opener->next_secret, &opener->keys[0]) ||
        !derive_key(&opener->next_secret, &opener->keys[1])) {
        opener_free(opener);
        return NULL;
    }
    return opener;
}

void opener_free(struct opener *opener)
{
    free_keys(opener, sizeof(*opener));
}

uint64_t opener_generation(const struct opener *opener)
{
    return opener->generation;
}

/* Numbers rise across keys, so the number tells the previous key from the next. */
static uint64_t generation_of(const struct opener *opener, const struct seal_header *header)
{
    if (header->phase == (opener->generation & 1))
        return opener->generation;
    return header->number < opener->turned_at ? opener->generation - 1 : opener->generation + 1;
}

static void turn_opener(struct opener *opener, uint64_t number)
{
    opener->generation++;
    opener->turned_at = number;
    if (!derive_key(&opener->next_secret, &opener->keys[(opener->generation + 1) % KEPT_KEYS]))
        opener->failures_left = 0;
}

int opener_open(struct opener *opener, const struct seal_header *header, const void *sealed,
                size_t size, void *plain)
{
    uint64_t generation = generation_of(opener, header);
    const struct packet_key *key = &opener->keys[generation % KEPT_KEYS];
    uint8_t nonce[GCM_NONCE_SIZE];

    if (opener->failures_left == 0)
        return -EKEYEXPIRED;
    make_nonce(key, header->number, nonce);
    if (!gcm_decrypt(&key->gcm, &(struct gcm_message){nonce, header->bytes, header->size, sealed,
                                                      plain, size}))
        return --opener->failures_left > 0 ? -EBADMSG : -EKEYEXPIRED;
    if (generation > opener->generation)
        turn_opener(opener, header->number);
    return 0;
}
