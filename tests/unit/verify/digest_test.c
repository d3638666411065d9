#include "controlplane/steward/digester.h"
#include "controlplane/store/sha256.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    SIZE = 700 * 1024 + 13,
    MESSAGES = 600,
};

static const atomic_bool never;
static uint8_t data[SIZE];
static struct proof_key key = {{1, 2}};

static int fill(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    (void)state;
    for (size_t i = 0; i < SIZE; i++)
        data[i] = (uint8_t)g_rand_int_range(random, 1, 256);
    return 0;
}

static void assert_is_sha256(const void *sum, struct bytes message)
{
    uint8_t expected[32];

    assert_true(EVP_Digest(message.data, message.length, expected, NULL, EVP_sha256(), NULL));
    assert_memory_equal(sum, expected, sizeof(expected));
}

static void many_at_once_agree_with_openssl(void **state)
{
    struct bytes messages[MESSAGES];
    struct sha256 sums[MESSAGES];

    (void)state;
    for (size_t i = 0; i < MESSAGES; i++)
        messages[i] = (struct bytes){data + i, i % 2 ? SHA256_SHORT_MAX - i / 2 * 191 : i / 2};
    for (size_t count = 1; count <= MESSAGES; count += count < 20 ? 1 : MESSAGES - 20) {
        memset(sums, 0, sizeof(sums));
        sha256_many(messages, count, sums);
        for (size_t i = 0; i < count; i++)
            assert_is_sha256(&sums[i], messages[i]);
    }
}

/* In runs of up to `step` bytes. If `sparse`, every zero is a hole. */
static struct digest digest_of(size_t size, size_t step, bool sparse, bool plain)
{
    struct digester *digester = digester_new(size, plain ? NULL : &key, &never);

    for (size_t at = 0, length; at < size; at += MAX(length, 1)) {
        length = MIN(step, size - at);
        if (sparse)
            length = strnlen((const char *)data + at, length);

        /* A run's bytes do not outlast the call. */
        g_autofree uint8_t *run = g_memdup2(data + at, length);

        if (length > 0)
            digester_add(digester, at, (struct bytes){run, length});
    }
    return digester_finish(digester);
}

static void punch_holes(void)
{
    memset(data, 0, 100);
    memset(data + 4096, 0, 512);
    memset(data + 20000, 0, 50000);
    memset(data + SIZE - 30000, 0, 30000);
}

static void a_digest_does_not_depend_on_runs_or_holes(void **state)
{
    static const size_t steps[] = {511, 4096, 8192, 100000, SIZE};

    (void)state;
    punch_holes();

    struct digest expected = digest_of(SIZE, SIZE, false, false);

    for (size_t i = 0; i < 2 * G_N_ELEMENTS(steps); i++) {
        struct digest digest = digest_of(SIZE, steps[i / 2], i % 2, false);

        assert_memory_equal(digest.content, expected.content, sizeof(digest.content));
        assert_int_equal(digest.layout != expected.layout, i % 2);
        assert_is_sha256(digest_of(SIZE, steps[i / 2], i % 2, true).content,
                         (struct bytes){data, SIZE});
    }
}

static void assert_differs(struct digest one, struct digest other)
{
    assert_memory_not_equal(one.content, other.content, sizeof(one.content));
}

static void every_byte_its_place_and_the_size_count(void **state)
{
    (void)state;
    punch_holes();

    struct digest before = digest_of(SIZE, SIZE, true, false);

    for (size_t at = SIZE - 1; at < SIZE; at -= 8191) {
        data[at] ^= 1;
        assert_differs(before, digest_of(SIZE, SIZE, true, false));
        data[at] ^= 1;
    }
    assert_differs(before, digest_of(SIZE - 1, SIZE, true, false));

    memset(data, 0, SIZE);
    data[0] = 1;
    before = digest_of(SIZE, SIZE, false, false);
    data[0] = 0;
    data[65536] = 1;
    assert_differs(before, digest_of(SIZE, SIZE, false, false));
}

static void a_proof_is_the_gmac_that_openssl_gives(void **state)
{
    const struct proof_key padded[2] = {key};
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    struct proof expected;
    int length;

    (void)state;
    for (int size = 0; size <= CHUNK_PAYLOAD; size += 1 + size / 8) {
        struct proof proof = proof_of(&key, (struct bytes){data + 1, (size_t)size});

        assert_true(
            EVP_EncryptInit_ex(context, EVP_aes_256_gcm(), NULL, (const uint8_t *)padded,
                               (const uint8_t[12]){0}) &&
            EVP_EncryptUpdate(context, NULL, &length, data + 1, size) &&
            EVP_EncryptFinal_ex(context, expected.bytes, &length) &&
            EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, sizeof(expected), &expected));
        assert_memory_equal(&proof, &expected, sizeof(proof));
    }
    EVP_CIPHER_CTX_free(context);
}

static void another_key_gives_another_digest(void **state)
{
    struct digest before = digest_of(SIZE, SIZE, false, false);

    (void)state;
    key.words[1]++;
    assert_differs(before, digest_of(SIZE, SIZE, false, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(many_at_once_agree_with_openssl, fill),
        cmocka_unit_test_setup(a_digest_does_not_depend_on_runs_or_holes, fill),
        cmocka_unit_test_setup(every_byte_its_place_and_the_size_count, fill),
        cmocka_unit_test_setup(a_proof_is_the_gmac_that_openssl_gives, fill),
        cmocka_unit_test_setup(another_key_gives_another_digest, fill),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
