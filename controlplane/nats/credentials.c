#include "controlplane/nats/credentials.h"

#include "controlplane/base/error.h"
#include "controlplane/base/secret_file.h"
#include "controlplane/base/small_file.h"
#include "controlplane/base/text.h"

#include <jansson.h>
#include <string.h>

/* The two words of a .creds file that count. libnats' own reader trips over CRLF and blanks. */
#define JWT_PATTERN "eyJ[\\w-]+\\.[\\w-]+\\.[\\w-]+"
#define SEED_PATTERN "(?<!\\S)SU[A-Z2-7]{56}(?!\\S)"

static bool refuse_file(const char *path, const char *why, GError **error)
{
    g_autofree char *shown = text_escape(path);

    return error_set(error, "cannot use %s: %s", shown, why);
}

static bool check_readable(const char *path, GError **error)
{
    return !path || small_file_check(path, CREDENTIALS_FILE_MIB_MAX, error);
}

/* libnats puts these between the quotes of its greeting as they are. */
static char *escaped_for_json(const char *text)
{
    json_auto_t *string = json_string(text);
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    char *escaped = g_strndup(quoted + 1, strlen(quoted) - 2);

    free(quoted);
    return escaped;
}

static bool load_secret(natsOptions *options, const struct nats_address *address, GError **error)
{
    const char *path = address->password_file ?: address->token_file;

    if (!path)
        return true;

    g_autofree char *secret = secret_file_read(path, error);
    if (!secret)
        return false;

    g_autofree char *escaped = escaped_for_json(secret);
    g_autofree char *user = address->user ? escaped_for_json(address->user) : NULL;
    if (user)
        natsOptions_SetUserInfo(options, user, escaped);
    else
        natsOptions_SetToken(options, escaped);
    return true;
}

/* NULL if there is none, or the file cannot be read. */
static char *find_in_file(const char *path, const char *pattern)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autofree char *text = small_file_read(path, CREDENTIALS_FILE_MIB_MAX, NULL, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    if (!text || !g_regex_match(regex, text, 0, &match))
        return NULL;
    return g_match_info_fetch(match, 0);
}

/* libnats calls these two for each connection, and free()s what they give. */
static natsStatus give_jwt(char **jwt, char **why, void *path)
{
    *jwt = find_in_file(path, JWT_PATTERN);
    *why = *jwt ? NULL : strdup("creds_file= no longer holds a JWT");
    return *jwt ? NATS_OK : NATS_ERR;
}

static natsStatus sign_nonce(char **why, unsigned char **signature, int *length, const char *nonce,
                             void *path)
{
    g_autofree char *seed = find_in_file(path, SEED_PATTERN);

    *why = seed ? NULL : strdup("creds_file= no longer holds a seed");
    return seed ? nats_Sign(seed, nonce, signature, length) : NATS_ERR;
}

static bool load_creds(natsOptions *options, char *path, GError **error)
{
    if (!path)
        return true;

    g_autofree char *jwt = find_in_file(path, JWT_PATTERN);
    g_autofree char *seed = find_in_file(path, SEED_PATTERN);

    if (!jwt || !seed)
        return refuse_file(path, "it must hold a user's JWT and nkey seed, in UTF-8", error);
    natsOptions_SetUserCredentialsCallbacks(options, give_jwt, path, sign_nonce, path);
    return true;
}

static bool load_tls(natsOptions *options, const struct nats_address *address, GError **error)
{
    if (address->needs_tls && natsOptions_SetSecure(options, true) != NATS_OK)
        return error_set(error, "this machine's libnats was built without TLS");
    if (address->ca_file &&
        natsOptions_LoadCATrustedCertificates(options, address->ca_file) != NATS_OK)
        return refuse_file(address->ca_file, "it holds no certificate in PEM", error);
    if (address->cert_file && natsOptions_LoadCertificatesChain(options, address->cert_file,
                                                                address->key_file) != NATS_OK)
        return refuse_file(address->cert_file,
                           "it must be a certificate in PEM, and key_file= its unencrypted key",
                           error);
    return true;
}

bool nats_credentials_load(natsOptions *options, const struct nats_address *address, GError **error)
{
    if (!check_readable(address->creds_file, error) || !check_readable(address->ca_file, error) ||
        !check_readable(address->cert_file, error) || !check_readable(address->key_file, error))
        return false;
    return load_creds(options, address->creds_file, error) &&
           load_secret(options, address, error) && load_tls(options, address, error);
}
