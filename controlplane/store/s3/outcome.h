/* What the end of an attempt means: the request's error and problem, and whether it may pass. */
#pragma once

#include "controlplane/store/s3/client.h"
#include "controlplane/store/s3/credentials.h"
#include "controlplane/store/s3/endpoint.h"

#include <curl/curl.h>

enum outcome {
    OUTCOME_ANSWERED,  /* for good, with success or not */
    OUTCOME_FINAL,     /* it failed here, or in a way that will not pass */
    OUTCOME_REFUSED,   /* other credentials might do */
    OUTCOME_THROTTLED, /* this and the rest are outages */
    OUTCOME_FAILED,    /* the server could not do it this time */
    OUTCOME_BROKEN,    /* no whole answer came from the server itself */
    OUTCOME_TIMED_OUT,
};

/* Sets the request's error and problem. */
void outcome_set(struct s3_request *request, int error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Whether it is a HEAD that was refused for one of many possible reasons, or by a gateway. */
bool outcome_lacks_reason(const struct s3_request *request);
/* Judges a whole reply. */
enum outcome outcome_of_reply(struct s3_request *request, const struct endpoint *endpoint,
                              const struct credentials *credentials);
/* Judges a failure of libcurl's, with its words and errno. */
enum outcome outcome_of_failure(struct s3_request *request, const struct endpoint *endpoint,
                                CURLcode code, const char *detail, int os_error);
