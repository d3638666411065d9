#include "controlplane/delta/proof.h"

#include <glib.h>
#include <openssl/evp.h>

/* One nonce does for all: proofs travel only where the key does. */
struct proof proof_of(const struct proof_key *key, struct bytes content)
{
    static const uint8_t nonce[12];
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    struct proof proof;
    int length;

    if (!context ||
        !EVP_EncryptInit_ex(context, EVP_aes_256_gcm(), NULL, (const uint8_t *)key->words, nonce) ||
        !EVP_EncryptUpdate(context, NULL, &length, content.data, (int)content.length) ||
        !EVP_EncryptFinal_ex(context, proof.bytes, &length) ||
        !EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, sizeof(proof.bytes), proof.bytes))
        g_error("OpenSSL cannot compute a GMAC");
    EVP_CIPHER_CTX_free(context);
    return proof;
}
