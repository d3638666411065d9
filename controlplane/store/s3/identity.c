#include "controlplane/store/s3/identity.h"

#include "controlplane/base/error.h"
#include "controlplane/store/key.h"
#include "controlplane/store/mark.h"
#include "controlplane/store/s3/ask.h"
#include "controlplane/store/s3/endpoint.h"
#include "controlplane/store/s3/errand.h"
#include "controlplane/store/s3/listing.h"

#include <errno.h>

#define MARK_KEY KEY_RESERVED "/" MARK_FILE
#define MARKED_IDENTITY "bucket1:mark:"
/* Nothing tells one bucket from another of its name without writing in it. */
#define SOURCE_IDENTITY "bucket1:source"

static bool make_bucket(struct bucket *bucket, GError **error)
{
    const char *region = s3_client_endpoint(bucket->client, NULL)->region;
    g_autofree char *settings =
        g_strdup_printf("<CreateBucketConfiguration xmlns=\"" S3_XMLNS "\">"
                        "<LocationConstraint>%s</LocationConstraint></CreateBucketConfiguration>",
                        region);
    g_auto(s3_request) request;
    s3_request_init(&request, "PUT", NULL);
    if (strcmp(region, ENDPOINT_USUAL_REGION) != 0)
        errand_carry(&request, settings);
    if (errand_run(&request, bucket) == 0 || strcmp(request.code, "BucketAlreadyOwnedByYou") == 0)
        return true;
    return error_set(error,
                     "the bucket %s does not exist, and cannot be made (%s): check its name, or "
                     "make it first",
                     bucket->name, request.problem);
}

/* With `has_mark` it makes a missing bucket, and tells whether there is a mark. */
static bool can_list(struct bucket *bucket, bool *has_mark, GError **error)
{
    g_auto(s3_request) request = {0};
    g_auto(GStrv) keys = listing_keys(bucket, has_mark ? MARK_KEY : "", has_mark ? 1 : 0, &request);
    if (request.error == -ENOMEDIUM && has_mark) {
        if (!make_bucket(bucket, error))
            return false;
        keys = listing_keys(bucket, MARK_KEY, 1, &request);
    }
    if (keys && has_mark)
        *has_mark = keys[0] != NULL;
    if (keys)
        return true;
    bool is_foreign = request.error == -STORE_ESERVER && request.status < 500 && !*request.code;
    if (!is_foreign)
        return errand_explain(&request, bucket, "list", "s3:ListBucket", error);
    const struct endpoint *endpoint = s3_client_endpoint(bucket->client, NULL);
    return error_set(error, "%s does not answer as an S3 server does: check the endpoint%s",
                     endpoint->shown,
                     *endpoint->path ? "" : ", or set the profile's addressing_style to path");
}

/* Succeeds without an identity if there is no mark. */
static bool read_mark(struct bucket *bucket, char **identity, GError **error)
{
    g_auto(s3_request) request;
    errand_init(&request, bucket, "GET", MARK_KEY);
    if (errand_run(&request, bucket) == -ENOENT)
        return true;
    if (request.error)
        return errand_explain(&request, bucket, "read", "s3:GetObject", error);
    g_autofree char *text =
        g_strndup((const char *)request.reply->data, MIN(request.reply->len, MARK_MAX));
    int result = text ? mark_parse(text, MARKED_IDENTITY, identity) : -EBADMSG;
    if (result == -EPROTONOSUPPORT)
        return error_set(error, "%s was set up by a newer version of Spate: upgrade this one",
                         bucket->shown);
    return result == 0 || error_set(error,
                                    "%s/" MARK_KEY " is damaged: restore it, or delete it and run "
                                    "`spate store reset`",
                                    bucket->shown);
}

/* Succeeds without an identity if a mark is there by now. */
static bool write_mark(struct bucket *bucket, char **identity, GError **error)
{
    g_autofree char *uuid = g_uuid_string_random();
    g_autofree char *text = mark_format(uuid);
    g_auto(s3_request) request;
    errand_init(&request, bucket, "PUT", MARK_KEY);
    errand_carry(&request, text);
    if (bucket->traits.honours_if_none_match)
        s3_header(&request, "if-none-match", "*");
    if (errand_run(&request, bucket) == 0)
        *identity = g_strconcat(MARKED_IDENTITY, uuid, NULL);
    return *identity || request.error == -ESTALE ||
           errand_explain(&request, bucket, "write in", "s3:PutObject", error);
}

char *identity_foresee(struct bucket *bucket, GError **error)
{
    g_auto(s3_request) request = {0};
    if (bucket->accepting)
        g_strfreev(listing_keys(bucket, "", 0, &request));
    bool will_be_made = request.error == -ENOMEDIUM;
    return will_be_made || can_list(bucket, NULL, error) ? g_strdup("") : NULL;
}

char *identity_establish(struct bucket *bucket, GError **error)
{
    if (!bucket->accepting)
        return can_list(bucket, NULL, error) ? g_strdup(SOURCE_IDENTITY) : NULL;
    bool has_mark = false;
    char *identity = NULL;
    if (!can_list(bucket, &has_mark, error) || !bucket_probe(bucket, error) ||
        (has_mark && !read_mark(bucket, &identity, error)) ||
        (!identity && !write_mark(bucket, &identity, error)) ||
        (!identity && !read_mark(bucket, &identity, error)))
        return NULL;
    if (identity)
        bucket_bequeath_probe(bucket, identity);
    else
        error_set(error, "%s/" MARK_KEY " comes and goes: is another site adding it?",
                  bucket->shown);
    return identity;
}

bool identity_verify(struct bucket *bucket, GError **error)
{
    if (strcmp(bucket->identity, SOURCE_IDENTITY) == 0)
        return can_list(bucket, NULL, error);
    g_autofree char *found = NULL;
    if (!read_mark(bucket, &found, error) || (!found && !can_list(bucket, NULL, error)))
        return false;
    return g_strcmp0(found, bucket->identity) == 0 ||
           error_set(error,
                     "%s is not the bucket that was added, or has lost its " MARK_KEY
                     ": check the endpoint, or take it as new with `spate store reset`",
                     bucket->shown);
}
