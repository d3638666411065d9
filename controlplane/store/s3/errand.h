/* Small requests, such as those by which a bucket itself is looked after. */
#pragma once

#include "controlplane/store/s3/bucket.h"

/* Readies a request for a key, which may be one of Spate's own. */
void errand_init(struct s3_request *request, const struct bucket *bucket, const char *method,
                 const char *key);
/* Gives it a body, which must outlast it, with a Content-MD5. */
void errand_carry(struct s3_request *request, const char *text);

/* Blocks. Returns the request's error. */
int errand_run(struct s3_request *request, const struct bucket *bucket);
/* Says why a request to `verb` the store failed, which needs `permission`. Returns false. */
bool errand_explain(const struct s3_request *request, const struct bucket *bucket, const char *verb,
                    const char *permission, GError **error);
