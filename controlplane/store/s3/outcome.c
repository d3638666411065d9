#include "controlplane/store/s3/outcome.h"

#include "controlplane/base/text.h"
#include "controlplane/store/s3/object.h"
#include "controlplane/store/s3/xml.h"

#include <errno.h>

enum {
    MESSAGE_MAX = 200,
    SKEW_SECONDS_MAX = 15 * 60,
};

/* What an <Error> says. */
struct complaint {
    struct s3_request *request;
    char *message;
    char *region;
    bool is_error;
};

struct meaning {
    const char *code; /* or the beginning of one */
    int error;
    enum outcome outcome;
};

static const struct meaning meanings[] = {
    {"NoSuchBucket", ENOMEDIUM, OUTCOME_ANSWERED},
    {"NoSuchKey", ENOENT, OUTCOME_ANSWERED},
    {"NoSuchUpload", ENOENT, OUTCOME_ANSWERED},
    {"NoSuchTagSet", ENODATA, OUTCOME_ANSWERED},
    {"PreconditionFailed", ESTALE, OUTCOME_ANSWERED},
    {"InvalidObjectState", STORE_EARCHIVED, OUTCOME_ANSWERED},
    {"KeyTooLong", STORE_ENAME, OUTCOME_ANSWERED},
    {"InvalidURI", STORE_ENAME, OUTCOME_ANSWERED},
    {"InvalidObjectName", STORE_ENAME, OUTCOME_ANSWERED},
    {"XMinioInvalidObjectName", STORE_ENAME, OUTCOME_ANSWERED},
    {"XMinioInvalidResourceName", STORE_ENAME, OUTCOME_ANSWERED},
    {"XMinioObjectExistsAsDirectory", STORE_ENAME, OUTCOME_ANSWERED},
    {"XMinioParentIsObject", STORE_ENAME, OUTCOME_ANSWERED},
    {"ExistingObjectIs", STORE_ENAME, OUTCOME_ANSWERED},
    {"EntityTooLarge", STORE_ETOOLARGE, OUTCOME_ANSWERED},
    {"MetadataTooLarge", STORE_EMETADATA, OUTCOME_ANSWERED},
    {"RequestHeaderSectionTooLarge", STORE_EMETADATA, OUTCOME_ANSWERED},
    {"InvalidTag", STORE_EMETADATA, OUTCOME_ANSWERED},
    {"QuotaExceeded", STORE_EFULL, OUTCOME_ANSWERED},
    {"XMinioAdminBucketQuotaExceeded", STORE_EFULL, OUTCOME_ANSWERED},
    {"XMinioStorageFull", STORE_EFULL, OUTCOME_ANSWERED},
    {"NotImplemented", EOPNOTSUPP, OUTCOME_ANSWERED},
    {"SlowDown", STORE_EUNREACHABLE, OUTCOME_THROTTLED},
    {"Throttl", STORE_EUNREACHABLE, OUTCOME_THROTTLED},
    {"TooManyRequests", STORE_EUNREACHABLE, OUTCOME_THROTTLED},
    {"RequestLimitExceeded", STORE_EUNREACHABLE, OUTCOME_THROTTLED},
    {"InternalError", STORE_ESERVER, OUTCOME_FAILED},
    {"RequestTimeout", STORE_ESERVER, OUTCOME_FAILED},
    {"IncompleteBody", STORE_ESERVER, OUTCOME_FAILED},
    {"BadDigest", STORE_ESERVER, OUTCOME_FAILED},
    {"InvalidDigest", STORE_ESERVER, OUTCOME_FAILED},
    {"XAmzContentChecksumMismatch", STORE_ESERVER, OUTCOME_FAILED},
    {"OperationAborted", STORE_ESERVER, OUTCOME_FAILED},
    {"ConditionalRequestConflict", STORE_ESERVER, OUTCOME_FAILED},
};

void outcome_set(struct s3_request *request, int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    request->error = error;
    g_free(request->problem);
    request->problem = text_printable(text);
}

static bool is_head(const struct s3_request *request)
{
    return strcmp(request->method, "HEAD") == 0;
}

/* A gateway does not give one. Nor does every server. The second is Google's. */
static bool has_request_id(const struct s3_request *request)
{
    return s3_reply_header(request, "x-amz-request-id") ||
           s3_reply_header(request, "x-guploader-uploadid");
}

/* It names nothing that is missing, so it may be from a gateway that has lost its server. */
static struct meaning meaning_of_vague_404(const struct s3_request *request)
{
    if (*request->code)
        return (struct meaning){NULL, STORE_EREFUSED, OUTCOME_ANSWERED};
    if (has_request_id(request))
        return (struct meaning){NULL, ENOENT, OUTCOME_ANSWERED};
    return (struct meaning){NULL, STORE_ESERVER, OUTCOME_FAILED};
}

static struct meaning meaning_of_status(const struct s3_request *request)
{
    switch (request->status) {
    case 401:
    case 403:
        return (struct meaning){NULL, EACCES, OUTCOME_REFUSED};
    case 404:
        return meaning_of_vague_404(request);
    case 304:
    case 412:
        return (struct meaning){NULL, ESTALE, OUTCOME_ANSWERED};
    case 413:
        return (struct meaning){NULL, STORE_ETOOLARGE, OUTCOME_ANSWERED};
    case 416:
        return (struct meaning){NULL, ERANGE, OUTCOME_ANSWERED};
    case 429:
        return (struct meaning){NULL, STORE_EUNREACHABLE, OUTCOME_THROTTLED};
    case 501:
        return (struct meaning){NULL, EOPNOTSUPP, OUTCOME_ANSWERED};
    case 503:
        /* Without a body it may well be a SlowDown. */
        return (struct meaning){NULL, STORE_EUNREACHABLE,
                                request->reply->len ? OUTCOME_BROKEN : OUTCOME_THROTTLED};
    case 502:
    case 504:
        return (struct meaning){NULL, STORE_EUNREACHABLE, OUTCOME_BROKEN};
    case 507:
        return (struct meaning){NULL, STORE_EFULL, OUTCOME_ANSWERED};
    default:
        if (request->status >= 400 && request->status < 500 && request->status != 408)
            return (struct meaning){NULL, STORE_EREFUSED, OUTCOME_ANSWERED};
        return (struct meaning){NULL, STORE_ESERVER, OUTCOME_FAILED};
    }
}

static struct meaning meaning_of(const struct s3_request *request)
{
    for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++) {
        if (g_str_has_prefix(request->code, meanings[i].code))
            return meanings[i];
    }
    return meaning_of_status(request);
}

static void note(void *context, const char *path, const char *text)
{
    struct complaint *complaint = context;
    if (strcmp(path, "Error") == 0)
        complaint->is_error = true;
    else if (strcmp(path, "Error/Code") == 0)
        g_strlcpy(complaint->request->code, text, sizeof complaint->request->code);
    else if (strcmp(path, "Error/Message") == 0 && !complaint->message)
        complaint->message = g_strdup(text);
    else if (strcmp(path, "Error/Region") == 0 && !complaint->region)
        complaint->region = g_strdup(text);
}

static bool has_code(const struct complaint *complaint, const char *code)
{
    return strcmp(complaint->request->code, code) == 0;
}

static bool says(const struct complaint *complaint, const char *words)
{
    return complaint->message && strcasestr(complaint->message, words);
}

static bool blames_clock(const struct complaint *complaint, const struct endpoint *endpoint)
{
    const char *date = s3_reply_header(complaint->request, "date");
    time_t theirs = date ? curl_getdate(date, NULL) : -1;
    long long ahead = theirs < 0 ? 0 : time(NULL) - theirs;
    bool is_far = llabs(ahead) > SKEW_SECONDS_MAX;
    if (!has_code(complaint, "RequestTimeTooSkewed") && !(is_far && says(complaint, "date")))
        return false;
    g_autofree char *amount = is_far ? g_strdup_printf("%lld minutes %s", (llabs(ahead) + 30) / 60,
                                                       ahead > 0 ? "ahead of" : "behind")
                                     : g_strdup("too far from");
    outcome_set(complaint->request, -STORE_EUNREACHABLE,
                "this machine's clock is %s that of %s: set the one that is wrong", amount,
                endpoint->shown);
    return true;
}

static bool blames_region(const struct complaint *complaint, const struct endpoint *endpoint)
{
    struct s3_request *request = complaint->request;
    const char *right = s3_reply_header(request, "x-amz-bucket-region");
    bool is_about_region = request->status == 301 || request->status == 307 ||
                           has_code(complaint, "AuthorizationHeaderMalformed") ||
                           has_code(complaint, "InvalidRegion") ||
                           has_code(complaint, "IllegalLocationConstraintException");
    right = right ? right : complaint->region;
    if (!is_about_region)
        return false;
    if (right && endpoint_is_region(right) && strcmp(right, endpoint->region) != 0)
        outcome_set(request, -STORE_EUNREACHABLE,
                    "the bucket is in the region %s, not %s: give --region %s", right,
                    endpoint->region, right);
    else if (says(complaint, "region") || says(complaint, "scope"))
        outcome_set(request, -STORE_EUNREACHABLE,
                    "the bucket is not in the region %s: give its own with --region",
                    endpoint->region);
    else
        return false;
    return true;
}

static bool blames_credentials(const struct complaint *complaint, const struct endpoint *endpoint,
                               const struct credentials *credentials)
{
    const char *verdict, *advice = "correct it";
    if (has_code(complaint, "InvalidAccessKeyId") || says(complaint, "No such key:")) {
        verdict = "does not know the access key ID";
    } else if (has_code(complaint, "SignatureDoesNotMatch") ||
               says(complaint, "Invalid signature")) {
        verdict = "rejects the secret access key";
    } else if (has_code(complaint, "ExpiredToken") || has_code(complaint, "InvalidToken") ||
               has_code(complaint, "InvalidTokenId") ||
               has_code(complaint, "TokenRefreshRequired")) {
        verdict = "rejects, as expired or wrong, the session token";
        advice = "renew it";
    } else {
        return false;
    }
    outcome_set(complaint->request, -STORE_EUNREACHABLE, "%s %s from %s: %s", endpoint->shown,
                verdict, credentials->origin, advice);
    return true;
}

/* A server may quote the request. */
static char *quote(const struct complaint *complaint, const struct credentials *credentials)
{
    GString *text = g_string_new(complaint->request->code);
    if (complaint->message)
        g_string_append_printf(text, ": %s", complaint->message);
    if (credentials->token && *credentials->token)
        g_string_replace(text, credentials->token, "...", 0);
    if (text->len > 0)
        g_string_prepend_c(text, ' ');
    return g_string_free(g_string_truncate(text, MESSAGE_MAX), false);
}

static enum outcome judge(const struct complaint *complaint, const struct endpoint *endpoint,
                          const struct credentials *credentials)
{
    struct s3_request *request = complaint->request;
    if (request->status >= 300 && request->status <= 403) {
        if (blames_clock(complaint, endpoint) || blames_region(complaint, endpoint))
            return OUTCOME_ANSWERED;
        if (blames_credentials(complaint, endpoint, credentials))
            return OUTCOME_REFUSED;
    }
    if (request->status / 100 == 3 && request->status != 304) {
        outcome_set(request, -STORE_EREFUSED,
                    "%s redirects the request, which Spate does not follow: check --endpoint and "
                    "--region",
                    endpoint->shown);
        return OUTCOME_ANSWERED;
    }
    struct meaning meaning = meaning_of(request);
    if (meaning.error == EACCES && says(complaint, "quota"))
        meaning = (struct meaning){NULL, STORE_EFULL, OUTCOME_ANSWERED};
    /* The server has taken the bucket's name for a key. */
    if (meaning.error == ENOENT && !request->object)
        meaning.error = STORE_EREFUSED;
    /* SeaweedFS refuses a wrong checksum with a 500. */
    if (request->may_be_unsound && meaning.outcome == OUTCOME_FAILED &&
        !has_code(complaint, "RequestTimeout"))
        meaning.outcome = OUTCOME_ANSWERED;
    g_autofree char *words = quote(complaint, credentials);
    outcome_set(request, -meaning.error, "%s answers %d%s", endpoint->shown, request->status,
                words);
    return meaning.outcome;
}

bool outcome_lacks_reason(const struct s3_request *request)
{
    int status = request->status;
    return is_head(request) && (status == 400 || status == 401 || status == 403 ||
                                (status == 404 && request->error == -STORE_ESERVER));
}

/* A gateway's page, such as "back soon", has a date and an ETag too, but not one of S3's shape. */
static bool is_web_page(const struct s3_request *request)
{
    const char *type = s3_reply_header(request, "content-type");
    return request->object && request->status == 200 && type &&
           g_str_has_prefix(type, "text/html") && !has_request_id(request) &&
           g_strcmp0(s3_reply_header(request, "content-length"), "0") != 0 &&
           !etag_is_usual(s3_reply_header(request, "etag"));
}

/* A write that succeeds has nothing to say. */
static bool may_have_failed_inside(const struct s3_request *request)
{
    bool is_write = strcmp(request->method, "PUT") == 0 || strcmp(request->method, "DELETE") == 0;
    return request->may_fail_inside || (is_write && s3_reply_body(request).length > 0);
}

enum outcome outcome_of_reply(struct s3_request *request, const struct endpoint *endpoint,
                              const struct credentials *credentials)
{
    bool is_success = request->status / 100 == 2;
    if (is_web_page(request)) {
        outcome_set(request, -STORE_ESERVER, "%s answers with a web page", endpoint->shown);
        return OUTCOME_FAILED;
    }
    if (is_success && (!may_have_failed_inside(request) || request->take))
        return OUTCOME_ANSWERED;
    const char *headed_code = s3_reply_header(request, "x-minio-error-code");
    if (headed_code && request->status == 404)
        g_strlcpy(request->code, headed_code, sizeof request->code);
    struct complaint complaint = {.request = request};
    bool is_whole = xml_visit(s3_reply_body(request), note, &complaint);
    enum outcome outcome = OUTCOME_ANSWERED;
    if (!is_success || complaint.is_error) {
        outcome = judge(&complaint, endpoint, credentials);
    } else if (!is_whole) {
        outcome_set(request, -STORE_ESERVER, "%s cut its answer short", endpoint->shown);
        outcome = OUTCOME_FAILED;
    }
    g_free(complaint.message);
    g_free(complaint.region);
    return outcome;
}

enum outcome outcome_of_failure(struct s3_request *request, const struct endpoint *endpoint,
                                CURLcode code, const char *detail, int os_error)
{
    const char *server = endpoint->shown;
    detail = *detail ? detail : curl_easy_strerror(code);
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
        outcome_set(request, -STORE_EUNREACHABLE,
                    "the certificate of %s is not trusted (%s): check the endpoint's name, or give "
                    "the authority that signed it with --ca",
                    server, detail);
        return OUTCOME_FINAL;
    case CURLE_SSL_CACERT_BADFILE:
        outcome_set(
            request, -STORE_EUNREACHABLE,
            "cannot read certificates from %s: give --ca a PEM file that the daemon can read",
            endpoint->ca_file ? endpoint->ca_file : "the system's bundle");
        return OUTCOME_FINAL;
    case CURLE_SSL_CONNECT_ERROR:
        outcome_set(request, -STORE_EUNREACHABLE,
                    "cannot speak TLS with %s (%s): check the endpoint's scheme and port", server,
                    detail);
        return OUTCOME_BROKEN;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
        outcome_set(request, -STORE_EUNREACHABLE,
                    "cannot reach %s (%s): check the endpoint, and that the server runs", server,
                    os_error && code == CURLE_COULDNT_CONNECT ? g_strerror(os_error) : detail);
        return code == CURLE_OPERATION_TIMEDOUT ? OUTCOME_TIMED_OUT : OUTCOME_BROKEN;
    default:
        outcome_set(request, -STORE_EUNREACHABLE, "the connection to %s broke (%s)", server,
                    detail);
        return OUTCOME_BROKEN;
    }
}
