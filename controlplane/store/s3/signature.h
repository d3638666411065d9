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

/* How one attempt differs from what the request says. */
struct manner {
    bool asks_why;     /* a HEAD goes as a GET, whose refusal has a body */
    bool signs_blanks; /* runs of them in a header are signed as they are, which Garage expects */
};

/* One thread's. It keeps the day's key. */
struct s3_signer;

struct s3_signer *s3_signer_new(void);
void s3_signer_free(struct s3_signer *signer);

/*
 * Adds the request's headers and the signature to `headers`. Returns the URL, good until the next
 * call; or NULL if a header cannot be sent.
 */
const char *s3_signer_sign(struct s3_signer *signer, const struct endpoint *endpoint,
                           struct credentials *credentials, struct manner manner,
                           const struct s3_request *request, time_t now,
                           struct curl_slist **headers);
/* Whether `signs_blanks` makes a difference to it. */
bool s3_signer_minds_blanks(const struct s3_request *request);
