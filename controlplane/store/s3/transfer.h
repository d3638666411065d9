/* One attempt at a request, on one of libcurl's handles. All of it is one thread's. */
#pragma once

#include "controlplane/store/s3/outcome.h"
#include "controlplane/store/s3/signature.h"
#include "controlplane/store/s3/term.h"

enum {
    TRANSFER_LARGE_BYTES = 1 << 20,
};

struct transfer {
    CURL *easy;
    const struct write_term *term;
    struct s3_request *request;
    struct credentials *credentials;
    struct curl_slist *headers;
    uint64_t sent;
    uint64_t received;
    size_t header_bytes;
    size_t signed_count; /* the length of the request's `headers` when it began */
    int64_t asked_at;    /* when it had a connection; else 0 */
    int64_t moved_at;
    int socket;
    int unsent; /* in the socket, when last looked at */
    struct manner manner;
    bool has_moved;
    bool is_paused;
    bool is_stopped; /* by one of its callbacks, which has set the request's error */
    char detail[CURL_ERROR_SIZE];
};

struct transfer *transfer_new(const struct endpoint *endpoint, CURLSH *sessions,
                              const struct write_term *term);
void transfer_free(struct transfer *transfer);

/* Readies the handle, and takes over the credentials. If it fails, the request says why. */
bool transfer_begin(struct transfer *transfer, struct s3_request *request, struct s3_signer *signer,
                    const struct endpoint *endpoint, struct credentials *credentials,
                    struct manner manner);
/* Might the server have all of the request, though it has not said what became of it? */
bool transfer_is_unanswered(const struct transfer *transfer);
CURLcode transfer_resume(struct transfer *transfer);
/* For how long nothing has moved that could have. Call it regularly. */
int64_t transfer_silence(struct transfer *transfer, int64_t now);
/* Once libcurl has ended it. */
enum outcome transfer_judge(struct transfer *transfer, const struct endpoint *endpoint,
                            CURLcode code);
