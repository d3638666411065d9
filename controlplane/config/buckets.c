#include "controlplane/config/buckets.h"

#include "controlplane/base/error.h"
#include "controlplane/config/mongodb_address.h"
#include "controlplane/nats/address.h"
#include "controlplane/store/s3/endpoint.h"
#include "controlplane/store/s3/location.h"

#include <string.h>

#define LETTERS_AND_DIGITS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS
#define ABOUT_CREDENTIALS "credentials come from the daemon's AWS variables or files; see --profile"

enum {
    PROFILE_MAX = 128
};

static bool check_location(const char *location, GError **error)
{
    g_autofree char *name = location_bucket(location);
    const char *query = strchr(location, '?');

    if (strpbrk(name, ":@") || (query && strchr(query, '=')))
        return error_set(error,
                         "write a bucket as s3://BUCKET[/PREFIX], with no user, password, "
                         "port or query: the server goes in --endpoint, and " ABOUT_CREDENTIALS);
    if (!*name)
        return error_set(error, "the location names no bucket; write s3://BUCKET[/PREFIX]");
    return true;
}

static GUri *parse_endpoint(const char *endpoint)
{
    GUri *uri = g_uri_parse(endpoint, G_URI_FLAGS_SCHEME_NORMALIZE | G_URI_FLAGS_ENCODED, NULL);
    const char *scheme = uri ? g_uri_get_scheme(uri) : "";

    if ((strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0) && g_uri_get_host(uri) &&
        *g_uri_get_host(uri))
        return uri;
    g_clear_pointer(&uri, g_uri_unref);
    return NULL;
}

static bool check_endpoint(const char *endpoint, GError **error)
{
    if (strpbrk(endpoint, "@?#"))
        return error_set(error,
                         "--endpoint may have no user, password or query: " ABOUT_CREDENTIALS);
    if (strlen(endpoint) > CONFIG_PATH_MAX)
        return error_set(error, "--endpoint may have at most %d bytes", CONFIG_PATH_MAX);

    g_autoptr(GUri) uri = parse_endpoint(endpoint);
    return uri || error_set(error, "--endpoint must be https://HOST[:PORT] or http://HOST[:PORT]");
}

static bool check_word(const char *option, const char *word, size_t most, const char *marks,
                       GError **error)
{
    g_autofree char *allowed = g_strconcat(LETTERS_AND_DIGITS, marks, NULL);

    if (!word || (*word && strlen(word) <= most && !word[strspn(word, allowed)]))
        return true;
    return error_set(error, "--%s takes from 1 to %zu ASCII letters, digits and any of \"%s\"",
                     option, most, marks);
}

static bool check_access(const struct bucket_access *access, GError **error)
{
    if (access->ca_file && (access->ca_file[0] != '/' || strlen(access->ca_file) > CONFIG_PATH_MAX))
        return error_set(error, "--ca must be a file's absolute path, of at most %d bytes",
                         CONFIG_PATH_MAX);
    return (!access->endpoint || check_endpoint(access->endpoint, error)) &&
           check_word("region", access->region, ENDPOINT_REGION_MAX, "-_.", error) &&
           check_word("profile", access->profile, PROFILE_MAX, "-_.@+=,:/% ", error);
}

static bool refuse(const struct store_config *store, const char *option, const char *instead,
                   GError **error)
{
    return error_set(error, "%s is for directories, and store %s is a bucket; %s", option,
                     store->name, instead);
}

static bool check_no_directory_option(const struct store_config *store, GError **error)
{
    if (store->keep_seconds || store->keep_every_seconds)
        return refuse(store, store->keep_seconds ? "--keep" : "--keep-every",
                      "turn on the bucket's own versioning instead", error);
    if (store->privileged)
        return refuse(store, "--privileged", "leave it out", error);
    if (store->feed == FEED_FANOTIFY || store->feed == FEED_INOTIFY)
        return refuse(store, store->feed == FEED_FANOTIFY ? "--feed fanotify" : "--feed inotify",
                      "give --feed minio or --feed webhook, or leave it out", error);
    return true;
}

static bool check_feed_url(const struct store_config *store, GError **error)
{
    if (store->feed == FEED_MONGODB) {
        struct mongodb_address *address = mongodb_address_parse(store->feed_url, error);

        if (!address)
            return false;
        mongodb_address_free(address);
    } else if (store->feed == FEED_NATS) {
        struct nats_address *address = nats_address_parse(store->feed_url, NATS_FOR_FEED, error);

        if (!address)
            return false;
        nats_address_free(address);
    }
    return true;
}

bool config_check_bucket(const struct store_config *store, GError **error)
{
    if (store->token && strlen(store->token) != CONFIG_TOKEN_LENGTH)
        return error_set(error, "the token of store %s must be null, or have %d characters",
                         store->name, CONFIG_TOKEN_LENGTH);
    return check_location(store->location, error) && check_access(&store->access, error) &&
           check_no_directory_option(store, error) && check_feed_url(store, error);
}

const char *config_first_bucket_option(const struct store_config *store)
{
    if (store->access.endpoint)
        return "--endpoint";
    if (store->access.region)
        return "--region";
    if (store->access.profile)
        return "--profile";
    if (store->access.ca_file)
        return "--ca";
    if (store->feed == FEED_MINIO)
        return "--feed minio";
    if (store->feed == FEED_MONGODB || store->feed == FEED_NATS)
        return "--feed with a URL";
    return store->feed == FEED_WEBHOOK ? "--feed webhook" : NULL;
}

bool config_check_no_bucket_option(const struct store_config *store, GError **error)
{
    const char *option = config_first_bucket_option(store);

    return !option || error_set(error,
                                "%s is for buckets, and store %s is a directory; leave it out, or "
                                "write the location as s3://BUCKET[/PREFIX]",
                                option, store->name);
}

bool config_same_access(const struct store_config *one, const struct store_config *other)
{
    const struct bucket_access *a = &one->access;
    const struct bucket_access *b = &other->access;

    return g_strcmp0(a->endpoint, b->endpoint) == 0 && g_strcmp0(a->region, b->region) == 0 &&
           g_strcmp0(a->profile, b->profile) == 0 && g_strcmp0(a->ca_file, b->ca_file) == 0;
}

/* The same for every way to write one server's URL. With and without TLS it is one server. */
static char *server_of(const char *bucket, const struct bucket_access *access)
{
    struct endpoint *endpoint = endpoint_find(bucket, access, NULL);
    const char *url = endpoint ? endpoint->origin : access->endpoint;
    g_autoptr(GUri) uri = url ? parse_endpoint(url) : NULL;
    size_t bucket_label = endpoint && !*endpoint->path ? strlen(bucket) + 1 : 0;

    endpoint_free(endpoint);
    if (!uri)
        return g_strdup("");

    g_autofree char *host = g_ascii_strdown(g_uri_get_host(uri) + bucket_label, -1);
    int port = g_uri_get_port(uri);
    bool is_loopback = strcmp(host, "localhost") == 0 || strcmp(host, "::1") == 0;

    if (g_str_has_suffix(host, ".amazonaws.com"))
        return g_strdup("aws");
    return g_strdup_printf("%s %d", is_loopback ? "127.0.0.1" : host,
                           port == 80 || port == 443 ? -1 : port);
}

static char *place_of(const struct store_config *store)
{
    g_autofree char *name = location_bucket(store->location);
    g_autofree char *server = server_of(name, &store->access);
    g_autofree char *prefix = location_prefix(store->location);

    return g_strconcat(server, "/", prefix, NULL);
}

bool config_buckets_overlap(const struct store_config *one, const struct store_config *other)
{
    if (!store_is_bucket(one->location) || !store_is_bucket(other->location))
        return false;

    g_autofree char *name = location_bucket(one->location);
    g_autofree char *other_name = location_bucket(other->location);
    if (strcmp(name, other_name) != 0)
        return false;

    g_autofree char *a = place_of(one);
    g_autofree char *b = place_of(other);
    return g_str_has_prefix(a, b) || g_str_has_prefix(b, a);
}
