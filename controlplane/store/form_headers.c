/* Which xattrs are an object's headers, metadata and tags. */
#include "controlplane/store/form_values.h"
#include "controlplane/store/forms.h"

#define USER_PREFIX "user."

enum {
    HEADER_VALUE_MAX = 1024, /* a request's headers may take 8 KB in all */
    TAGS_MAX = 10,
    TAG_KEY_MAX = 128,
    TAG_VALUE_MAX = 256,
};

static const char *const own_headers[] = {
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-type",
    "expires",
    "x-amz-tagging",
    "x-amz-website-redirect-location",
    NULL,
};

static bool is_lower_token(const char *name)
{
    return name[0] != '\0' &&
           name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~")] == '\0';
}

static bool fits_in_a_header(struct bytes value)
{
    for (size_t i = 0; i < value.length; i++) {
        if (g_ascii_iscntrl(value.data[i]) && value.data[i] != '\t')
            return false;
    }
    return value.length == 0 ||
           (!g_ascii_isspace(value.data[0]) && !g_ascii_isspace(value.data[value.length - 1]));
}

/* Must metadata of this name keep its prefix as an xattr? */
static bool is_ambiguous(const char *name)
{
    return g_str_has_prefix(name, "x-amz-") || g_strv_contains(own_headers, name);
}

static bool is_imprint(const char *name)
{
    return strcmp(name, "spate") == 0;
}

char *form_header_of_xattr(const char *name, struct bytes value)
{
    if (!g_str_has_prefix(name, USER_PREFIX) || !fits_in_a_header(value))
        return NULL;
    name += strlen(USER_PREFIX);
    if (!is_lower_token(name) || is_imprint(name))
        return NULL;
    if (!is_ambiguous(name))
        return g_strconcat(FORM_METADATA_PREFIX, name, NULL);
    if (g_str_has_prefix(name, FORM_METADATA_PREFIX))
        return is_ambiguous(name + strlen(FORM_METADATA_PREFIX)) ? g_strdup(name) : NULL;
    return g_strv_contains(own_headers, name) ? g_strdup(name) : NULL;
}

char *form_xattr_of_header(const char *header)
{
    g_autofree char *lower = g_ascii_strdown(header, -1);

    if (!g_str_has_prefix(lower, FORM_METADATA_PREFIX))
        return g_strv_contains(own_headers, lower) ? g_strconcat(USER_PREFIX, lower, NULL) : NULL;

    const char *name = lower + strlen(FORM_METADATA_PREFIX);

    if (name[0] == '\0' || is_imprint(name))
        return NULL;
    return g_strconcat(USER_PREFIX, is_ambiguous(name) ? lower : name, NULL);
}

/* A tag's key or value, if S3 allows it and it is escaped in the one way that comes back. */
static char *tag_part(const char *escaped, long length_max)
{
    g_autofree char *text = g_uri_unescape_string(escaped, NULL);

    if (!text || !g_utf8_validate(text, -1, NULL) || g_utf8_strlen(text, -1) > length_max)
        return NULL;
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        if (!g_unichar_isalnum(g_utf8_get_char(at)) && !strchr(" +-=._:/@", *at))
            return NULL;
    }

    g_autofree char *again = g_uri_escape_string(text, NULL, false);

    return strcmp(again, escaped) == 0 ? g_steal_pointer(&text) : NULL;
}

static bool are_tags(const char *text)
{
    g_auto(GStrv) tags = g_strsplit(text, "&", -1);
    g_autofree char *previous = g_strdup("");

    for (char **tag = tags; *tag; tag++) {
        char *equals = strchr(*tag, '=');

        if (!equals)
            return false;
        *equals = '\0';

        g_autofree char *key = tag_part(*tag, TAG_KEY_MAX);
        g_autofree char *value = tag_part(equals + 1, TAG_VALUE_MAX);

        if (!key || !value || strcmp(previous, key) >= 0 || g_str_has_prefix(key, "aws:"))
            return false;
        g_free(previous);
        previous = g_steal_pointer(&key);
    }
    return g_strv_length(tags) <= TAGS_MAX;
}

bool form_is_portable(const char *name, struct bytes value)
{
    g_autofree char *header = form_header_of_xattr(name, value);

    if (!header || value.length == 0 || memchr(value.data, '\t', value.length))
        return false;

    g_autofree char *text = g_strndup((const char *)value.data, value.length);

    if (strcmp(name, FORM_TAGS_XATTR) == 0)
        return are_tags(text);
    if (g_str_has_prefix(header, FORM_METADATA_PREFIX))
        return g_str_is_ascii(text);
    if (value.length > HEADER_VALUE_MAX || !g_utf8_validate(text, -1, NULL))
        return false;
    /* Servers read these three, and refuse or drop what they do not like. */
    if (strcmp(header, "expires") == 0)
        return g_pattern_match_simple("???, ?? ??? ???? ??:??:?? GMT", text);
    if (strcmp(header, "x-amz-website-redirect-location") == 0)
        return text[0] == '/' || g_str_has_prefix(text, "http://") ||
               g_str_has_prefix(text, "https://");
    return strcmp(header, "content-encoding") != 0 || !strstr(text, "aws-chunked");
}
