#include "controlplane/store/s3/errand.h"

#include "controlplane/base/error.h"
#include "controlplane/store/s3/seal.h"
#include "controlplane/store/s3/xml.h"

#include <errno.h>

struct listing {
    GPtrArray *names;
    bool is_encoded;
    bool is_listing;
};

void errand_init(struct s3_request *request, const struct bucket *bucket, const char *method,
                 const char *key)
{
    g_autofree char *name = bucket_object_name(bucket, key);
    s3_request_init(request, method, name);
}

void errand_carry(struct s3_request *request, const char *text)
{
    seal_small_body(request, (struct bytes){(const uint8_t *)text, strlen(text)});
}

void errand_init_list(struct s3_request *request, const struct bucket *bucket, const char *start,
                      unsigned count)
{
    g_autofree char *prefix = bucket_object_name(bucket, start);
    g_autofree char *most = g_strdup_printf("%u", count);
    s3_request_init(request, "GET", NULL);
    s3_query(request, "list-type", "2");
    s3_query(request, "encoding-type", "url");
    s3_query(request, "prefix", prefix);
    s3_query(request, "max-keys", most);
}

static void note(void *context, const char *path, const char *text)
{
    struct listing *listing = context;
    if (strcmp(path, "ListBucketResult/Contents/Key") == 0)
        g_ptr_array_add(listing->names, g_strdup(text));
    listing->is_encoded |= strcmp(path, "ListBucketResult/EncodingType") == 0;
    listing->is_listing |= strcmp(path, "ListBucketResult") == 0;
}

char **errand_listed(const struct s3_request *request, const struct bucket *bucket)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    struct listing listing = {.names = names};
    if (request->error || !xml_visit(s3_reply_body(request), note, &listing) || !listing.is_listing)
        return NULL;
    g_autoptr(GStrvBuilder) keys = g_strv_builder_new();
    for (size_t i = 0; i < names->len; i++) {
        g_autofree char *name =
            listing.is_encoded
                ? g_uri_unescape_string(g_strdelimit(names->pdata[i], "+", ' '), NULL)
                : g_strdup(names->pdata[i]);
        if (name && g_str_has_prefix(name, bucket->prefix))
            g_strv_builder_add(keys, name + strlen(bucket->prefix));
    }
    return g_strv_builder_end(keys);
}

int errand_run(struct s3_request *request, const struct bucket *bucket)
{
    s3_perform(bucket->client, &request, 1);
    return request->error;
}

bool errand_names_missing_key(const struct s3_request *request)
{
    const char *code = s3_reply_header(request, "x-minio-error-code");

    return strcmp(code ? code : request->code, "NoSuchKey") == 0;
}

bool errand_explain(const struct s3_request *request, const struct bucket *bucket, const char *verb,
                    const char *permission, GError **error)
{
    if (request->error == -ENOMEDIUM)
        return error_set(error, "the bucket %s does not exist: check its name and the endpoint",
                         bucket->name);
    if (request->error == -EACCES)
        return error_set(error, "the credentials may not %s %s: allow them %s (%s)", verb,
                         bucket->shown, permission, request->problem);
    error_set(error, "cannot %s %s: %s", verb, bucket->shown, request->problem);
    return request->is_outage && error_mark_outage(error);
}
