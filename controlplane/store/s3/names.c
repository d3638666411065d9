/* Locations, keys, and the names of their objects. */
#include "controlplane/base/error.h"
#include "controlplane/store/forms.h"
#include "controlplane/store/key.h"
#include "controlplane/store/s3/errand.h"
#include "controlplane/store/s3/listing.h"

#include <errno.h>

enum {
    BUCKET_LENGTH_MIN = 3,
    BUCKET_LENGTH_MAX = 255,
    PREFIX_MAX = 900, /* leaves room for Spate's own objects */
};

/* Whether `part` is all that stands between two separators, or one and an end. */
static bool has_part(const char *name, const char *part, const char *separators)
{
    for (const char *at = name; *at; at += *at != '\0') {
        size_t length = strcspn(at, separators);
        if (length == strlen(part) && memcmp(at, part, length) == 0)
            return true;
        at += length;
    }
    return false;
}

static bool is_odd(const char *name)
{
    return has_part(name, "", "/") || has_part(name, ".", "/") || has_part(name, "..", "/");
}

bool bucket_check_location(const struct bucket *bucket, GError **error)
{
    size_t length = strspn(bucket->name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_");
    if (bucket->name[length] || length < BUCKET_LENGTH_MIN || length > BUCKET_LENGTH_MAX ||
        !g_ascii_isalnum(bucket->name[0]))
        return error_set(error,
                         "%s names no bucket: give s3://BUCKET[/PREFIX], where BUCKET is %d to %d "
                         "letters, digits, dots and hyphens",
                         bucket->shown, BUCKET_LENGTH_MIN, BUCKET_LENGTH_MAX);
    if (strlen(bucket->prefix) > PREFIX_MAX || !g_utf8_validate(bucket->prefix, -1, NULL))
        return error_set(error, "the prefix of a bucket must be UTF-8, and shorter than %d bytes",
                         PREFIX_MAX);
    if (is_odd(bucket->prefix) || strchr(bucket->prefix, '\\') ||
        has_part(bucket->prefix, KEY_RESERVED, "/"))
        return error_set(error,
                         "the prefix of %s may hold no backslash, and no part that is empty, `.`, "
                         "`..` or `" KEY_RESERVED "`",
                         bucket->shown);
    return true;
}

static bool is_reserved(const char *key)
{
    if (!g_str_has_prefix(key, KEY_RESERVED))
        return false;
    char next = key[strlen(KEY_RESERVED)];
    return (next == '/' || next == '\0') && strcmp(key, FORM_ROOT_MARKER) != 0;
}

static bool is_held(const struct bucket *bucket, const char *key)
{
    const struct bucket_traits *traits = &bucket->traits;
    return (traits->holds_odd_names || !is_odd(key)) &&
           (traits->holds_first_slash || *bucket->prefix || *key != '/') &&
           (traits->holds_last_slash || !g_str_has_suffix(key, "/")) &&
           (traits->holds_backslashes || !strchr(key, '\\'));
}

static int look_for(const struct bucket *bucket, const char *detour, const char *key)
{
    g_autofree char *path = g_strconcat(detour, key, NULL);
    g_auto(s3_request) request;
    errand_init(&request, bucket, "HEAD", path);
    return errand_run(&request, bucket);
}

/* The scan passes over a name that is refused, so a mishap must not look like one. */
static int refuse_unless_mishap(int result)
{
    bool is_mishap = result == -STORE_EUNREACHABLE || result == -STORE_ESERVER ||
                     result == -ENOMEDIUM || result == -ECANCELED;
    return is_mishap ? result : -STORE_ENAME;
}

/*
 * Without writing: a server that resolves `..` finds an object by a detour through a folder that
 * is not there. Returns 0 if this one does not.
 */
static int try_detour(const struct bucket *bucket, const char *key, char separator)
{
    g_auto(s3_request) request = {0};
    g_auto(GStrv) samples = listing_keys(bucket, "", 1, &request);
    if (!samples)
        return request.error;
    if (samples[0]) {
        g_autofree char *detour =
            g_strdup_printf("%08x%c..%c", g_random_int(), separator, separator);
        int result = look_for(bucket, detour, samples[0]);
        if (result != -ENOENT)
            return refuse_unless_mishap(result);
        result = look_for(bucket, "", samples[0]);
        if (result != -ENOENT)
            return result == 0 ? 0 : refuse_unless_mishap(result);
    }
    /* With no object to try, what is found may be another's. But an absence holds either way. */
    int result = look_for(bucket, "", key);
    return result == -ENOENT ? result : refuse_unless_mishap(result);
}

/* A source lists its names itself, but a feed may name anything. */
static int check_source_key(struct bucket *bucket, const char *key)
{
    if (!has_part(key, "..", "/\\"))
        return 0;
    bool is_by_slashes = has_part(key, "..", "/");
    atomic_bool *is_safe = is_by_slashes ? &bucket->keeps_dots : &bucket->keeps_backslashed_dots;
    int result = *is_safe ? 0 : try_detour(bucket, key, is_by_slashes ? '/' : '\\');
    if (result == 0)
        *is_safe = true;
    return result;
}

int bucket_check_key(const struct bucket *bucket, const char *key)
{
    if (!*key || strlen(bucket->prefix) + strlen(key) > BUCKET_NAME_MAX ||
        !g_utf8_validate(key, -1, NULL) || is_reserved(key))
        return -STORE_ENAME;
    if (!bucket->accepting)
        return check_source_key((struct bucket *)bucket, key);
    return is_held(bucket, key) ? 0 : -STORE_ENAME;
}

char *bucket_object_name(const struct bucket *bucket, const char *key)
{
    return g_strconcat(bucket->prefix, key, NULL);
}

const char *bucket_any_key_of(const struct bucket *bucket, const char *name)
{
    return g_str_has_prefix(name, bucket->prefix) ? name + strlen(bucket->prefix) : NULL;
}

const char *bucket_key_of(const struct bucket *bucket, const char *name)
{
    const char *key = bucket_any_key_of(bucket, name);
    return key && *key && !is_reserved(key) ? key : NULL;
}
