#include "controlplane/store/s3/errand.h"

#include "controlplane/base/error.h"
#include "controlplane/store/s3/seal.h"

#include <errno.h>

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

int errand_run(struct s3_request *request, const struct bucket *bucket)
{
    s3_perform(bucket->client, &request, 1);
    return request->error;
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
