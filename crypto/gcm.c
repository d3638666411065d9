#include "crypto/gcm.h"

#include <assert.h>
#include <openssl/crypto.h>
#include <pthread.h>

static struct {
    const char *problem;
    aes_gcm_pre_t expand;
    aes_gcm_enc_dec_t encrypt;
    aes_gcm_enc_dec_t decrypt;
} chosen;

static void choose_instructions(void)
{
    /* The library can emulate these, but slowly and not in constant time. */
    if (!__builtin_cpu_supports("aes") || !__builtin_cpu_supports("pclmul")) {
        chosen.problem = "this processor has no AES-NI, which Spate needs to encrypt links; enable "
                         "it in the firmware or in the virtual machine's CPU model";
        return;
    }
    IMB_MGR *manager = alloc_mb_mgr(0);
    if (!manager) {
        chosen.problem = "there is no memory to set up encryption";
        return;
    }
    init_mb_mgr_auto(manager, NULL);
    if (imb_get_errno(manager) != 0)
        chosen.problem = "intel-ipsec-mb failed its self-test on this processor";
    chosen.expand = manager->gcm256_pre;
    chosen.encrypt = manager->gcm256_enc;
    chosen.decrypt = manager->gcm256_dec;
    free_mb_mgr(manager);
}

const char *gcm_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, choose_instructions);
    return chosen.problem;
}

void gcm_expand(struct gcm_key *key, const uint8_t bytes[GCM_KEY_SIZE])
{
    chosen.expand(bytes, &key->expanded);
}

void gcm_encrypt(const struct gcm_key *key, const struct gcm_message *message)
{
    struct gcm_context_data context;

    chosen.encrypt(&key->expanded, &context, message->output, message->input, message->size,
                   message->nonce, message->associated, message->associated_size,
                   (uint8_t *)message->output + message->size, GCM_TAG_SIZE);
}

bool gcm_decrypt(const struct gcm_key *key, const struct gcm_message *message)
{
    struct gcm_context_data context;
    uint8_t tag[GCM_TAG_SIZE];

    /* Given a null pointer, the library returns without computing the tag. */
    assert(message->output || message->size == 0);
    assert(message->associated || message->associated_size == 0);
    chosen.decrypt(&key->expanded, &context, message->output, message->input, message->size,
                   message->nonce, message->associated, message->associated_size, tag, sizeof(tag));
    return CRYPTO_memcmp(tag, (const uint8_t *)message->input + message->size, sizeof(tag)) == 0;
}
