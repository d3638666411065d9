/*
 * A request's URL and headers, signed with AWS Signature Version 4.
 *
 * libcurl 7.88 can sign, but it sorts whole header lines rather than names. A server then refuses
 * every request in which one name begins another, as x-amz-copy-source-range does.
 */
#pragma once

#include "controlplane/store/s3/client.h"
#include "controlplane/store/s3/credentials.h"
#include "controlplane/store/s3/endpoint.h"

#include <curl/curl.h>

/* One thread's. It keeps the day's key. */
struct signer;

struct signer *s3_signer_new(void);
void s3_signer_free(struct signer *signer);

/*
 * Adds the request's headers and the signature to `headers`. Returns the URL, good until the next
 * call; or NULL if a header cannot be sent.
 */
const char *signer_sign(struct signer *signer, const struct endpoint *endpoint,
                        struct credentials *credentials, const struct s3_request *request,
                        time_t now, struct curl_slist **headers);
