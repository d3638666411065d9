#include "controlplane/config/mongodb_address.h"

#include "controlplane/base/error.h"

#include <mongoc/mongoc.h>
#include <string.h>

#define FORM "mongodb://[USER@]HOST[:PORT][,HOST...]/DATABASE.COLLECTION[?key=FIELD&bucket=FIELD]"

enum {
    URL_BYTES_MAX = 4095,
    FIELD_BYTES_MAX = 255,
    FIELD_DEPTH_MAX = 8,
};

/* The driver's others hold secrets, bear only on writes, or would have it read from a secondary. */
static const char *const driver_options[] = {
    "appname",
    "authmechanism",
    "authsource",
    "compressors",
    "connecttimeoutms",
    "directconnection",
    "gssapiservicename",
    "heartbeatfrequencyms",
    "localthresholdms",
    "replicaset",
    "serverselectiontimeoutms",
    "sockettimeoutms",
    "srvmaxhosts",
    "srvservicename",
    "ssl",
    "tls",
    "tlsallowinvalidcertificates",
    "tlsallowinvalidhostnames",
    "tlscafile",
    "tlscertificatekeyfile",
    "tlsdisablecertificaterevocationcheck",
    "tlsdisableocspendpointcheck",
    "tlsinsecure",
    "zlibcompressionlevel",
    NULL,
};

/* Comes before any use of libmongoc. Its log repeats URLs and each failed attempt. What matters
 * comes back from its calls. */
static void start_driver(void)
{
    static gsize started;

    if (!g_once_init_enter(&started))
        return;
    mongoc_log_set_handler(NULL, NULL);
    mongoc_init();
    g_once_init_leave(&started, 1);
}

void mongodb_address_free(struct mongodb_address *address)
{
    if (!address)
        return;
    g_free(address->driver_url);
    g_free(address->database);
    g_free(address->collection);
    g_free(address->key_field);
    g_free(address->bucket_field);
    g_free(address->password_file);
    g_free(address);
}

/* NULL unless it stands for text. */
static char *decode(const char *from, const char *to)
{
    g_autofree char *text = g_uri_unescape_segment(from, to, NULL);

    return text && *text && g_utf8_validate(text, -1, NULL) ? g_steal_pointer(&text) : NULL;
}

/* A password may hold any mark, so all that comes before the last @ is suspect. */
static bool check_user(const char *authority, GError **error)
{
    const char *at = strrchr(authority, '@');

    if (!at || authority + strcspn(authority, ":/?@") == at)
        return true;
    return error_set(error, "a MongoDB URL may hold no password: write USER@HOST and add "
                            "password_file=FILE; write any other @ as %%40");
}

static bool read_namespace(struct mongodb_address *address, const char *from, const char *to,
                           GError **error)
{
    const char *dot = memchr(from, '.', (size_t)(to - from));

    address->database = dot ? decode(from, dot) : NULL;
    address->collection = dot ? decode(dot + 1, to) : NULL;
    if (!address->database || !address->collection)
        return error_set(error, "the MongoDB URL names no collection; write " FORM);
    if (strpbrk(address->database, "/\\. \"$") || strchr(address->collection, '$'))
        return error_set(error, "the MongoDB URL's DATABASE.COLLECTION has a character that "
                                "MongoDB does not allow there");
    return true;
}

static bool check_field(const char *option, const char *path, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(path, ".", -1);
    bool is_fit = strlen(path) <= FIELD_BYTES_MAX && g_strv_length(parts) <= FIELD_DEPTH_MAX;

    for (GStrv part = parts; *part; part++)
        is_fit = is_fit && **part && **part != '$';
    return is_fit || error_set(error,
                               "%s= takes a field such as name or value.name: at most %d bytes in "
                               "%d parts, none empty or beginning with $",
                               option, FIELD_BYTES_MAX, FIELD_DEPTH_MAX);
}

static char **own_option(struct mongodb_address *address, const char *name)
{
    if (strcmp(name, "key") == 0)
        return &address->key_field;
    if (strcmp(name, "bucket") == 0)
        return &address->bucket_field;
    return strcmp(name, "password_file") == 0 ? &address->password_file : NULL;
}

static bool refuse_option(const char *name, GError **error)
{
    if (g_str_has_suffix(name, "password") || strcmp(name, "authmechanismproperties") == 0)
        return error_set(error, "a MongoDB URL may hold no secret: give password_file=FILE for the "
                                "user, and a TLS key that is not encrypted");
    return error_set(error,
                     "a MongoDB feed has no option \"%.40s\"; it takes key, bucket, password_file, "
                     "and the driver's for connecting, such as replicaSet, authSource and tls",
                     name);
}

static bool read_option(struct mongodb_address *address, const char *option, GHashTable *given,
                        GString *driver_url, GError **error)
{
    const char *equals = strchr(option, '=');
    g_autofree char *value = equals ? decode(equals + 1, NULL) : NULL;

    if (!value)
        return error_set(error, "write each option of a MongoDB URL as NAME=VALUE, in UTF-8, with "
                                "%% as %%25");

    g_autofree char *name = g_ascii_strdown(option, equals - option);
    char **own = own_option(address, name);

    if (!own && !g_strv_contains(driver_options, name))
        return refuse_option(name, error);
    if (!g_hash_table_add(given, g_strdup(name)))
        return error_set(error, "the MongoDB URL gives %s twice; give it once", name);
    if (g_str_has_suffix(name, "file") && value[0] != '/')
        return error_set(error, "%.*s= must be an absolute path", (int)(equals - option), option);
    if (g_str_has_suffix(name, "timeoutms") &&
        !g_ascii_string_to_unsigned(value, 10, 1, INT32_MAX, NULL, NULL))
        return error_set(error, "%.*s= takes a number of milliseconds, from 1 up",
                         (int)(equals - option), option);
    if (own)
        *own = g_steal_pointer(&value);
    else
        g_string_append_printf(driver_url, "%c%s", strchr(driver_url->str, '?') ? '&' : '?',
                               option);
    return true;
}

static bool read_options(struct mongodb_address *address, const char *query, GString *driver_url,
                         GError **error)
{
    g_autoptr(GHashTable) given = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) options = g_strsplit(query, "&", -1);

    for (GStrv option = options; *option; option++)
        if (**option && !read_option(address, *option, given, driver_url, error))
            return false;
    if (!address->key_field)
        address->key_field = g_strdup("key");
    return true;
}

bool mongodb_fields_overlap(const char *one, const char *other)
{
    size_t shared = 0;

    while (one[shared] && one[shared] == other[shared])
        shared++;
    return (!one[shared] && (!other[shared] || other[shared] == '.')) ||
           (!other[shared] && one[shared] == '.');
}

static bool check_fields(const struct mongodb_address *address, GError **error)
{
    const char *bucket = address->bucket_field;

    if (bucket && mongodb_fields_overlap(bucket, address->key_field))
        return error_set(error, "key= and bucket= must be two fields; leave bucket= out if the "
                                "collection has none for it");
    return check_field("key", address->key_field, error) &&
           (!bucket || check_field("bucket", bucket, error));
}

static bool check_with_driver(const struct mongodb_address *address, GError **error)
{
    bson_error_t cause;

    start_driver();

    mongoc_uri_t *uri = mongoc_uri_new_with_error(address->driver_url, &cause);
    if (!uri)
        return error_set(error, "the MongoDB URL is not valid: %s", cause.message);

    bool has_user = mongoc_uri_get_username(uri);
    bool needs_password = has_user && !mongoc_uri_get_auth_mechanism(uri);

    mongoc_uri_destroy(uri);
    if (address->password_file && !has_user)
        return error_set(error, "password_file= needs a user; write mongodb://USER@HOST");
    if (!address->password_file && needs_password)
        return error_set(error, "the MongoDB URL names a user; add password_file=FILE");
    return true;
}

static bool read_url(struct mongodb_address *address, const char *url, GError **error)
{
    if (strlen(url) > URL_BYTES_MAX)
        return error_set(error, "a MongoDB URL may have at most %d bytes", URL_BYTES_MAX);
    if (!g_str_has_prefix(url, "mongodb://") && !g_str_has_prefix(url, "mongodb+srv://"))
        return error_set(error, "write a MongoDB URL as " FORM);

    const char *authority = strstr(url, "://") + strlen("://");
    const char *hosts_end = authority + strcspn(authority, "/?");
    const char *path = hosts_end + (*hosts_end == '/');
    const char *path_end = path + strcspn(path, "?");

    if (!check_user(authority, error) || !read_namespace(address, path, path_end, error))
        return false;

    /* As in any MongoDB URL, the database is where the user is looked up by default. */
    g_autoptr(GString) driver_url = g_string_new_len(url, strchr(path, '.') - url);
    if (!read_options(address, path_end + (*path_end == '?'), driver_url, error))
        return false;
    address->driver_url = g_strdup(driver_url->str);
    return check_fields(address, error) && check_with_driver(address, error);
}

struct mongodb_address *mongodb_address_parse(const char *url, GError **error)
{
    struct mongodb_address *address = g_new0(struct mongodb_address, 1);

    if (read_url(address, url, error))
        return address;
    mongodb_address_free(address);
    return NULL;
}
