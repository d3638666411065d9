/* Keys, and the names of their objects. */
#include "controlplane/store/forms.h"
#include "controlplane/store/key.h"
#include "controlplane/store/s3/bucket.h"

static bool is_reserved(const char *key)
{
    if (!g_str_has_prefix(key, KEY_RESERVED))
        return false;
    char next = key[strlen(KEY_RESERVED)];
    return (next == '/' || next == '\0') && strcmp(key, FORM_ROOT_MARKER) != 0;
}

bool bucket_name_is_odd(const char *name)
{
    for (const char *part = name; *part; part += *part == '/') {
        size_t length = strcspn(part, "/");
        if (length <= strlen("..") && strspn(part, ".") == length)
            return true;
        part += length;
    }
    return false;
}

int bucket_check_key(const struct bucket *bucket, const char *key)
{
    if (!*key || strlen(bucket->prefix) + strlen(key) > BUCKET_NAME_MAX ||
        !g_utf8_validate(key, -1, NULL) || is_reserved(key))
        return -STORE_ENAME;
    if (bucket->accepting && !bucket->traits.holds_markers && g_str_has_suffix(key, "/"))
        return -STORE_ENAME;
    return bucket_name_is_odd(key) && !bucket->traits.holds_odd_names ? -STORE_ENAME : 0;
}

char *bucket_object_name(const struct bucket *bucket, const char *key)
{
    return g_strconcat(bucket->prefix, key, NULL);
}

const char *bucket_key_of(const struct bucket *bucket, const char *name)
{
    if (!g_str_has_prefix(name, bucket->prefix))
        return NULL;
    const char *key = name + strlen(bucket->prefix);
    return *key && !is_reserved(key) ? key : NULL;
}
