#include "controlplane/delta/proof.h"

#include "crypto/gcm.h"

#include <glib.h>

/* One nonce does for all: proofs travel only where the key does. */
struct proof proof_of(const struct proof_key *key, struct bytes content)
{
    static const uint8_t nonce[GCM_NONCE_SIZE];
    const char *problem = gcm_start();
    uint8_t padded[GCM_KEY_SIZE] = {0};
    struct gcm_key expanded;
    struct proof proof;

    if (problem)
        g_error("%s", problem);
    memcpy(padded, key->words, sizeof(key->words));
    gcm_expand(&expanded, padded);
    gcm_encrypt(&expanded, &(struct gcm_message){nonce, content.data, content.length, nonce,
                                                 .output = proof.bytes});
    return proof;
}
