#include "controlplane/store/s3/endpoint.h"

#include "controlplane/base/error.h"
#include "controlplane/base/small_file.h"
#include "controlplane/store/s3/profile.h"

#define PATIENCE_VARIABLE "SPATE_S3_TIMEOUT"

enum {
    PATIENCE_SECONDS = 15,
    PATIENCE_SECONDS_MAX = 3600,
};

static const char *first_of(const char *a, const char *b, const char *c)
{
    return a ? a : b ? b : c;
}

bool endpoint_is_region(const char *text)
{
    size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.");
    return length > 0 && length <= ENDPOINT_REGION_MAX && !text[length];
}

static bool find_patience(struct endpoint *endpoint, GError **error)
{
    const char *text = profile_variable(PATIENCE_VARIABLE);
    char *end = NULL;
    double seconds = text ? g_ascii_strtod(text, &end) : PATIENCE_SECONDS;
    if ((end && *end) || !(seconds >= 0.1 && seconds <= PATIENCE_SECONDS_MAX))
        return error_set(error, PATIENCE_VARIABLE " must be a number of seconds from 0.1 to %d",
                         PATIENCE_SECONDS_MAX);
    endpoint->patience_us = (int64_t)(seconds * G_USEC_PER_SEC);
    return true;
}

static bool is_loopback(const char *host)
{
    if (g_hostname_is_ip_address(host))
        return g_str_has_prefix(host, "127.") || strcmp(host, "::1") == 0;
    return strcmp(host, "localhost") == 0 || g_str_has_suffix(host, ".localhost");
}

static bool is_amazon(const char *host)
{
    return g_str_has_suffix(host, ".amazonaws.com") || g_str_has_suffix(host, ".amazonaws.com.cn");
}

/* A certificate's wildcard covers one label. */
static bool is_label(const char *bucket)
{
    return !bucket[strspn(bucket, G_CSET_a_2_z G_CSET_DIGITS "-")];
}

/*
 * `s3.example.com` is no host of a bucket called s3, nor `minio.lan` of one called minio: what
 * follows the bucket's name must be a server's whole name.
 */
static bool names_bucket(const char *host, const char *bucket)
{
    if (g_hostname_is_ip_address(host) || !g_str_has_prefix(host, bucket) ||
        host[strlen(bucket)] != '.' || strcmp(bucket, "s3") == 0)
        return false;
    const char *server = host + strlen(bucket) + 1;
    return strchr(server, '.') || strcmp(server, "localhost") == 0;
}

static void address(struct endpoint *endpoint, GUri *uri, const char *bucket, const char *style)
{
    const char *scheme = g_uri_get_scheme(uri);
    g_autofree char *name = g_ascii_strdown(g_uri_get_host(uri), -1);
    int port = g_uri_get_port(uri);
    if (port == (strcmp(scheme, "https") == 0 ? 443 : 80))
        port = -1;
    endpoint->shown = g_uri_join(G_URI_FLAGS_NONE, scheme, NULL, name, port, "", NULL, NULL);
    endpoint->is_loopback = is_loopback(name);

    bool wants_path = g_strcmp0(style, "path") == 0;
    bool has_bucket = !wants_path && names_bucket(name, bucket);
    bool adds_bucket = !wants_path && !has_bucket && is_label(bucket) &&
                       !g_hostname_is_ip_address(name) &&
                       (is_amazon(name) || g_strcmp0(style, "virtual") == 0);
    const char *server = endpoint->shown + strlen(scheme) + strlen("://");
    endpoint->host = adds_bucket ? g_strconcat(bucket, ".", server, NULL) : g_strdup(server);
    endpoint->origin = g_strconcat(scheme, "://", endpoint->host, NULL);
    endpoint->path = has_bucket || adds_bucket ? g_strdup("") : g_strconcat("/", bucket, NULL);
}

static bool is_server_url(GUri *uri)
{
    const char *scheme = g_uri_get_scheme(uri), *host = g_uri_get_host(uri);
    const char *path = g_uri_get_path(uri);
    return (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0) && host && *host &&
           !host[strspn(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.:")] &&
           !g_uri_get_userinfo(uri) && !g_uri_get_query(uri) && !g_uri_get_fragment(uri) &&
           !path[strspn(path, "/")];
}

static bool find_server(struct endpoint *endpoint, const char *bucket, const char *given,
                        const struct profile *profile, GError **error)
{
    g_autofree char *amazon =
        g_strdup_printf("https://s3.%s.amazonaws.com%s", endpoint->region,
                        g_str_has_prefix(endpoint->region, "cn-") ? ".cn" : "");
    const char *url = first_of(given, profile_variable("AWS_ENDPOINT_URL_S3"),
                               profile_variable("AWS_ENDPOINT_URL"));
    url = first_of(url, profile_get(profile, "s3.endpoint_url"),
                   profile_get(profile, "endpoint_url"));
    g_autoptr(GUri) uri = g_uri_parse(url ? url : amazon, G_URI_FLAGS_NONE, NULL);
    /* It is not shown, as it may hold a password. */
    if (!uri || !is_server_url(uri))
        return error_set(error,
                         "the endpoint%s is not a server's URL: give http:// or https://, a host "
                         "and perhaps a port, and no more",
                         given ? "" : " in the daemon's AWS variables or config file");
    address(endpoint, uri, bucket, profile_get(profile, "s3.addressing_style"));
    return true;
}

/* libcurl would read it to its end. One that is missing may yet come, and libcurl reports it. */
static bool check_authorities(const char *ca_file, GError **error)
{
    return !ca_file || !g_file_test(ca_file, G_FILE_TEST_EXISTS) ||
           small_file_check(ca_file, CREDENTIALS_FILE_MIB_MAX, error);
}

static bool fill(struct endpoint *endpoint, const char *bucket, const struct bucket_access *access,
                 const struct profile *profile, GError **error)
{
    const char *region = first_of(access->region, profile_variable("AWS_REGION"),
                                  profile_variable("AWS_DEFAULT_REGION"));
    endpoint->region =
        g_strdup(first_of(region, profile_get(profile, "region"), ENDPOINT_USUAL_REGION));
    if (!endpoint_is_region(endpoint->region))
        return error_set(error, "the region is not a name like eu-west-1");
    endpoint->ca_file = g_strdup(first_of(access->ca_file, profile_variable("AWS_CA_BUNDLE"),
                                          profile_get(profile, "ca_bundle")));
    return check_authorities(endpoint->ca_file, error) && find_patience(endpoint, error) &&
           find_server(endpoint, bucket, access->endpoint, profile, error);
}

struct endpoint *endpoint_find(const char *bucket, const struct bucket_access *access,
                               GError **error)
{
    struct endpoint *endpoint = g_new0(struct endpoint, 1);
    struct profile profile;
    if (!profile_read(&profile, access->profile, error) ||
        !fill(endpoint, bucket, access, &profile, error))
        g_clear_pointer(&endpoint, endpoint_free);
    profile_clear(&profile);
    return endpoint;
}

void endpoint_free(struct endpoint *endpoint)
{
    if (!endpoint)
        return;
    g_free(endpoint->shown);
    g_free(endpoint->origin);
    g_free(endpoint->host);
    g_free(endpoint->path);
    g_free(endpoint->region);
    g_free(endpoint->ca_file);
    g_free(endpoint);
}
