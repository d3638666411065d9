#include "controlplane/store/s3/credentials.h"

#include "controlplane/base/error.h"
#include "controlplane/base/text.h"
#include "controlplane/store/s3/profile.h"

enum {
    FRESH_US = G_USEC_PER_SEC,
    REFUSED_FRESH_US = 10 * 1000,
};

struct keyring {
    GMutex lock;
    char *profile;
    struct credentials *current;
    GError *error; /* why there are none */
    int64_t read_at;
};

static void credentials_clear(void *data)
{
    struct credentials *credentials = data;
    g_free(credentials->key_id);
    g_free(credentials->secret);
    g_free(credentials->token);
    g_free(credentials->origin);
}

void credentials_unref(struct credentials *credentials)
{
    if (credentials)
        g_atomic_rc_box_release_full(credentials, credentials_clear);
}

static char *stripped(const char *text)
{
    return text ? g_strstrip(g_strdup(text)) : NULL;
}

static bool fits_header(const char *text)
{
    while (text && g_ascii_isgraph(*text))
        text++;
    return !text || !*text;
}

static struct credentials *credentials_new(const char *key_id, const char *secret,
                                           const char *token, const char *origin, GError **error)
{
    struct credentials *credentials = g_atomic_rc_box_new0(struct credentials);
    *credentials = (struct credentials){stripped(key_id), stripped(secret), stripped(token),
                                        g_strdup(origin), 0};
    if (!key_id || !secret)
        error_set(error, "the credentials from %s lack the %s", origin,
                  key_id ? "secret access key" : "access key ID");
    else if (!fits_header(credentials->key_id) || !fits_header(credentials->token))
        error_set(error, "the credentials from %s hold a blank or a character that is not ASCII",
                  origin);
    else
        return credentials;
    credentials_unref(credentials);
    return NULL;
}

static struct credentials *from_profile(const struct profile *profile, GError **error)
{
    g_autofree char *shown = text_escape(profile->name);
    g_autofree char *origin = g_strdup_printf("profile '%s'", shown);
    const char *key_id = profile_get(profile, "aws_access_key_id");
    const char *secret = profile_get(profile, "aws_secret_access_key");
    if (key_id || secret)
        return credentials_new(key_id, secret, profile_get(profile, "aws_session_token"), origin,
                               error);
    if (profile->is_named)
        error_set(error,
                  "%s has no credentials: give it aws_access_key_id and aws_secret_access_key",
                  origin);
    else
        error_set(error, "the daemon has no credentials: set AWS_ACCESS_KEY_ID and "
                         "AWS_SECRET_ACCESS_KEY for it, or put them in its ~/.aws/credentials");
    return NULL;
}

static struct credentials *find(const struct keyring *keyring, GError **error)
{
    const char *key_id = profile_variable("AWS_ACCESS_KEY_ID");
    const char *secret = profile_variable("AWS_SECRET_ACCESS_KEY");
    if (!keyring->profile && (key_id || secret))
        return credentials_new(key_id, secret, profile_variable("AWS_SESSION_TOKEN"),
                               "the daemon's AWS variables", error);
    struct profile profile;
    struct credentials *found =
        profile_read(&profile, keyring->profile, error) ? from_profile(&profile, error) : NULL;
    profile_clear(&profile);
    return found;
}

static bool are_same(const struct credentials *a, const struct credentials *b)
{
    return a && strcmp(a->key_id, b->key_id) == 0 && strcmp(a->secret, b->secret) == 0 &&
           g_strcmp0(a->token, b->token) == 0 && a->expires == b->expires;
}

/* A file that is being rewritten is empty for a moment, so the old ones serve until refused. */
static void refresh(struct keyring *keyring, bool is_refused)
{
    g_clear_error(&keyring->error);
    struct credentials *found = find(keyring, &keyring->error);
    if (found ? are_same(keyring->current, found) : !is_refused) {
        credentials_unref(found);
    } else {
        credentials_unref(keyring->current);
        keyring->current = found;
    }
    keyring->read_at = g_get_monotonic_time();
}

struct credentials *keyring_get(struct keyring *keyring, const struct credentials *refused,
                                GError **error)
{
    g_mutex_lock(&keyring->lock);
    bool is_refused = refused && refused == keyring->current;
    int64_t fresh_us = is_refused || !keyring->current ? REFUSED_FRESH_US : FRESH_US;
    if (keyring->read_at == 0 || g_get_monotonic_time() - keyring->read_at >= fresh_us)
        refresh(keyring, is_refused);
    struct credentials *current = keyring->current;
    if (current)
        current = g_atomic_rc_box_acquire(current);
    else
        g_propagate_error(error, g_error_copy(keyring->error));
    g_mutex_unlock(&keyring->lock);
    return current;
}

struct keyring *keyring_new(const char *profile)
{
    struct keyring *keyring = g_new0(struct keyring, 1);
    g_mutex_init(&keyring->lock);
    keyring->profile = g_strdup(profile);
    return keyring;
}

void keyring_free(struct keyring *keyring)
{
    credentials_unref(keyring->current);
    g_clear_error(&keyring->error);
    g_free(keyring->profile);
    g_mutex_clear(&keyring->lock);
    g_free(keyring);
}
