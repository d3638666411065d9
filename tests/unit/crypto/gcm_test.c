#include "crypto/gcm.h"

#include "tests/unit/crypto/harness.h"

#include <openssl/evp.h>
#include <string.h>

#define ZERO_KEY "0000000000000000000000000000000000000000000000000000000000000000"
#define KEY "feffe9928665731c6d6a8f9467308308feffe9928665731c6d6a8f9467308308"
#define PLAIN                                                          \
    "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72" \
    "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39"
#define ENCRYPTED                                                      \
    "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa" \
    "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662"

/* Test cases 13 to 16 of McGrew and Viega's specification of GCM for NIST. */
static const struct {
    const char *key, *nonce, *associated, *plain, *sealed;
} VECTORS[] = {
    {ZERO_KEY, "000000000000000000000000", "", "", "530f8afbc74536b9a963b4f1c4cb738b"},
    {ZERO_KEY, "000000000000000000000000", "", "00000000000000000000000000000000",
     "cea7403d4d606b6e074ec5d3baf39d18d0d1c8a799996bf0265b98b5d48ab919"},
    {KEY, "cafebabefacedbaddecaf888", "", PLAIN "1aafd255",
     ENCRYPTED "898015adb094dac5d93471bdec1a502270e3cc6c"},
    {KEY, "cafebabefacedbaddecaf888", "feedfacedeadbeeffeedfacedeadbeefabaddad2", PLAIN,
     ENCRYPTED "76fc6ece0f4e1768cddf8853bb2d551b"},
};

static void matches_published_vectors(void **state)
{
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(VECTORS); i++) {
        uint8_t secret[GCM_KEY_SIZE], nonce[GCM_NONCE_SIZE], associated[20];
        uint8_t plain[64], sealed[80], output[80];
        struct gcm_key key;
        size_t associated_size = from_hex(VECTORS[i].associated, associated);
        size_t size = from_hex(VECTORS[i].plain, plain);
        struct gcm_message message = {nonce, associated, associated_size, plain, output, size};

        from_hex(VECTORS[i].key, secret);
        from_hex(VECTORS[i].nonce, nonce);
        from_hex(VECTORS[i].sealed, sealed);
        gcm_expand(&key, secret);
        gcm_encrypt(&key, &message);
        assert_memory_equal(output, sealed, size + GCM_TAG_SIZE);
        message.input = sealed;
        assert_true(gcm_decrypt(&key, &message));
        assert_memory_equal(output, plain, size);
    }
}

static void encrypt_with_openssl(const uint8_t *secret, const struct gcm_message *message,
                                 uint8_t *output)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int size;

    assert_true(EVP_EncryptInit(context, EVP_aes_256_gcm(), secret, message->nonce));
    assert_true(
        EVP_EncryptUpdate(context, NULL, &size, message->associated, message->associated_size));
    assert_true(EVP_EncryptUpdate(context, output, &size, message->input, message->size));
    assert_true(EVP_EncryptFinal(context, output + size, &size));
    assert_true(
        EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, GCM_TAG_SIZE, output + message->size));
    EVP_CIPHER_CTX_free(context);
}

/* The sanitizers cannot see into assembly, so the bytes around the output are checked too. */
static void compare_with_openssl(GRand *random, size_t size)
{
    enum {
        ROOM = 9200,
        UNTOUCHED = 0xa5
    };
    uint8_t secret[GCM_KEY_SIZE], nonce[GCM_NONCE_SIZE], associated[80];
    uint8_t plain[ROOM], sealed[ROOM], opened[ROOM], expected[ROOM];
    size_t from = g_rand_int_range(random, 0, 64), to = g_rand_int_range(random, 0, 64);
    size_t associated_size = g_rand_int_range(random, 0, sizeof(associated));
    struct gcm_message message = {nonce,        associated,  associated_size,
                                  plain + from, sealed + to, size};
    struct gcm_key key;

    fill_randomly(random, secret, sizeof(secret));
    fill_randomly(random, nonce, sizeof(nonce));
    fill_randomly(random, associated, sizeof(associated));
    fill_randomly(random, memset(plain, UNTOUCHED, ROOM) + from, size);
    memset(sealed, UNTOUCHED, ROOM);
    memset(opened, UNTOUCHED, ROOM);
    memset(expected, UNTOUCHED, ROOM);
    gcm_expand(&key, secret);
    gcm_encrypt(&key, &message);
    encrypt_with_openssl(secret, &message, expected + to);
    assert_memory_equal(sealed, expected, ROOM);

    message.input = sealed + to;
    message.output = opened + from;
    assert_true(gcm_decrypt(&key, &message));
    assert_memory_equal(opened, plain, ROOM);
    message.output = sealed + to;
    assert_true(gcm_decrypt(&key, &message));
    assert_memory_equal(sealed + to, plain + from, size);
}

static void matches_openssl_at_every_size_and_alignment(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    (void)state;
    for (size_t size = 0; size <= 9000; size += size < 1500 ? 1 : 61)
        compare_with_openssl(random, size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_published_vectors),
        cmocka_unit_test(matches_openssl_at_every_size_and_alignment),
    };

    if (gcm_start()) {
        print_error("%s\n", gcm_start());
        return 1;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
