#include "controlplane/config/tokens.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <string.h>

static char *hash_of(const char *token)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
}

void config_renew_token(struct store_config *store)
{
    uint8_t random[CONFIG_TOKEN_LENGTH / 2];
    GString *token = g_string_new(NULL);

    if (RAND_bytes(random, sizeof(random)) != 1)
        g_error("there are no random numbers");
    for (size_t i = 0; i < sizeof(random); i++)
        g_string_append_printf(token, "%02x", random[i]);
    g_clear_pointer(&store->token_sha256, g_free);
    g_free(store->token);
    store->token = g_string_free(token, FALSE);
}

bool config_token_matches(const struct store_config *store, const char *given)
{
    g_autofree char *wanted = store->token ? hash_of(store->token) : g_strdup(store->token_sha256);
    g_autofree char *hash = hash_of(given);

    return wanted && strlen(wanted) == strlen(hash) &&
           CRYPTO_memcmp(hash, wanted, strlen(hash)) == 0;
}

void config_hide_tokens(struct config *config)
{
    for (guint i = 0; i < config->stores->len; i++) {
        struct store_config *store = config->stores->pdata[i];

        if (!store->token)
            continue;
        g_free(store->token_sha256);
        store->token_sha256 = hash_of(store->token);
        g_clear_pointer(&store->token, g_free);
    }
}

void config_restore_tokens(struct config *config, const struct config *known)
{
    for (guint i = 0; i < config->stores->len; i++) {
        struct store_config *store = config->stores->pdata[i];
        const struct store_config *before = config_find(known->stores, store->name);

        if (!store->token && before && before->token &&
            config_token_matches(store, before->token)) {
            store->token = g_strdup(before->token);
            g_clear_pointer(&store->token_sha256, g_free);
        }
    }
}
