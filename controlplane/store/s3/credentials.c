#include "controlplane/store/s3/credentials.h"

#include "controlplane/base/error.h"
#include "controlplane/base/text.h"
#include "controlplane/store/s3/profile.h"
#include "controlplane/store/s3/program.h"

#include <jansson.h>

enum {
    FRESH_US = G_USEC_PER_SEC,
    PROGRAM_PAUSE_US = 5 * G_USEC_PER_SEC,
    RENEWAL_SECONDS = 120, /* before they expire */
};

struct keyring {
    GMutex lock;
    char *profile;
    struct credentials *current;
    GError *error; /* why there are none */
    int64_t read_at;

    /* The credential_process that ran last, and what came of it. */
    char *command;
    struct credentials *printed;
    GError *failure;
    int64_t run_at;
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

static const char *text_of(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text && *text ? text : NULL;
}

static struct credentials *from_program(const char *command, const char *profile, GError **error)
{
    g_autofree char *origin = g_strconcat("the credential_process of ", profile, NULL);
    g_autofree char *output = program_output(command, error);
    if (!output) {
        g_prefix_error(error, "%s ", origin);
        return NULL;
    }
    json_auto_t *answer = json_loads(output, 0, NULL);
    const char *expiry = text_of(answer, "Expiration");
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) expires = expiry ? g_date_time_new_from_iso8601(expiry, utc) : NULL;
    if (json_integer_value(json_object_get(answer, "Version")) != 1 || (expiry && !expires)) {
        error_set(error, "%s does not print credentials as JSON of Version 1", origin);
        return NULL;
    }
    struct credentials *credentials =
        credentials_new(text_of(answer, "AccessKeyId"), text_of(answer, "SecretAccessKey"),
                        text_of(answer, "SessionToken"), origin, error);
    if (credentials && expires)
        credentials->expires = g_date_time_to_unix(expires);
    return credentials;
}

static bool are_due(const struct credentials *credentials)
{
    return credentials->expires && time(NULL) > credentials->expires - RENEWAL_SECONDS;
}

/* A program is slow, so its last answer stands for as long as it can. */
static struct credentials *ask_program(struct keyring *keyring, const char *command,
                                       const char *profile, bool is_refused, GError **error)
{
    bool is_stale = !keyring->printed || is_refused || are_due(keyring->printed);
    if (g_strcmp0(command, keyring->command) != 0 ||
        (is_stale && g_get_monotonic_time() - keyring->run_at > PROGRAM_PAUSE_US)) {
        g_free(keyring->command);
        keyring->command = g_strdup(command);
        g_clear_error(&keyring->failure);
        credentials_unref(keyring->printed);
        keyring->printed = from_program(command, profile, &keyring->failure);
        keyring->run_at = g_get_monotonic_time();
    }
    if (keyring->printed)
        return g_atomic_rc_box_acquire(keyring->printed);
    g_propagate_error(error, g_error_copy(keyring->failure));
    return NULL;
}

static struct credentials *from_profile(struct keyring *keyring, const struct profile *profile,
                                        bool is_refused, GError **error)
{
    g_autofree char *shown = text_escape(profile->name);
    g_autofree char *origin = g_strdup_printf("profile '%s'", shown);
    const char *key_id = profile_get(profile, "aws_access_key_id");
    const char *secret = profile_get(profile, "aws_secret_access_key");
    const char *command = profile_get(profile, "credential_process");
    if (profile_get(profile, "role_arn") || profile_get(profile, "sso_role_name"))
        error_set(error,
                  "%s names a role, which Spate cannot assume: use a profile with keys or with a "
                  "credential_process",
                  origin);
    else if (key_id || secret)
        return credentials_new(key_id, secret, profile_get(profile, "aws_session_token"), origin,
                               error);
    else if (command)
        return ask_program(keyring, command, origin, is_refused, error);
    else if (profile->is_named)
        error_set(error,
                  "%s has no credentials: give it aws_access_key_id and aws_secret_access_key",
                  origin);
    else
        error_set(error, "the daemon has no credentials: set AWS_ACCESS_KEY_ID and "
                         "AWS_SECRET_ACCESS_KEY for it, or put them in its ~/.aws/credentials");
    return NULL;
}

static struct credentials *find(struct keyring *keyring, bool is_refused, GError **error)
{
    const char *key_id = profile_variable("AWS_ACCESS_KEY_ID");
    const char *secret = profile_variable("AWS_SECRET_ACCESS_KEY");
    if (!keyring->profile && (key_id || secret))
        return credentials_new(key_id, secret, profile_variable("AWS_SESSION_TOKEN"),
                               "the daemon's AWS variables", error);
    struct profile profile;
    struct credentials *found = profile_read(&profile, keyring->profile, error)
                                    ? from_profile(keyring, &profile, is_refused, error)
                                    : NULL;
    profile_clear(&profile);
    return found;
}

static bool are_same(const struct credentials *a, const struct credentials *b)
{
    return a && strcmp(a->key_id, b->key_id) == 0 && strcmp(a->secret, b->secret) == 0 &&
           g_strcmp0(a->token, b->token) == 0;
}

/* A file that is being rewritten is empty for a moment, so the old ones serve until refused. */
static void refresh(struct keyring *keyring, bool is_refused)
{
    g_clear_error(&keyring->error);
    struct credentials *found = find(keyring, is_refused, &keyring->error);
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
    if (is_refused || !keyring->current || g_get_monotonic_time() - keyring->read_at >= FRESH_US)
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
    credentials_unref(keyring->printed);
    g_clear_error(&keyring->failure);
    g_free(keyring->command);
    g_free(keyring->profile);
    g_mutex_clear(&keyring->lock);
    g_free(keyring);
}
