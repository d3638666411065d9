/*
 * Requests to one bucket: signed, sent side by side on connections that are kept, and tried again
 * while the cause may pass. All calls are safe on any thread.
 */
#pragma once

#include "controlplane/store/store.h"

struct endpoint;
struct s3_client;

/* Its submitter's until s3_submit(), and again once it has ended. */
struct s3_request {
    const char *method;
    char *object;       /* its whole name, not escaped; NULL for the bucket itself */
    GPtrArray *query;   /* see s3_query() */
    GPtrArray *headers; /* see s3_header() */

    /*
     * The body is `body`; or, with `fill`, `body.length` bytes that it copies from `offset` on.
     * That returns how many; 0 if there are none until s3_wake(); or an error, which ends the
     * request. An attempt after the first begins at 0 again, with any headers that it has added.
     */
    struct bytes body;
    ssize_t (*fill)(struct s3_request *request, uint64_t offset, uint8_t *to, size_t room);

    /*
     * Without `take`, a successful reply's body goes to `reply`, up to `reply_max`. With it, that
     * is given the body from `offset` on, once the status and headers are there. It returns 1 if it
     * took all; 0 if it takes none until s3_wake(); or an error, which ends the request. An attempt
     * after the first begins at 0 again.
     */
    int (*take)(struct s3_request *request, uint64_t offset, struct bytes data);
    size_t reply_max;     /* 0: 16 MiB */
    bool may_fail_inside; /* a 200 may hold an <Error> */
    bool is_tried_once;
    bool may_be_unsound; /* a checksum that is refused is an answer, not a mishap */
    bool is_endless;     /* a stream of events: it may be silent, and counts toward no limit */

    /* May be NULL. This, `fill` and `take` run on a thread of the client's, and must not block. */
    void (*done)(struct s3_request *request);
    void *context;

    /*
     * The outcome, of the last attempt. A 404 is -ENOENT only if it is the server's own; but that
     * of a HEAD may have no `code`, and then may be about the bucket.
     */
    int error;  /* 0 for a 2xx; -ENOENT: no such key; -ENOMEDIUM: no such bucket; -ESTALE: a 412 */
    int status; /* 0 if there was no answer */
    unsigned attempts; /* with more than one, an earlier one may have taken effect */
    bool is_outage;    /* the error may pass by itself */
    char code[64];     /* of the <Error>, or empty */
    char *problem;     /* with an error: the cause and what to do, printable and without secrets */
    GByteArray *reply;
    GPtrArray *reply_headers; /* a name in lower case, its value, and so on */

    struct s3_attempt *attempt; /* the client's */
};

/* Touches nothing: credentials are read, and threads started, when they are first needed. */
struct s3_client *s3_client_new(const char *bucket, const struct bucket_access *access);
/* Every request must have ended. */
void s3_client_free(struct s3_client *client);
/* From now on nothing is tried again, and a request that takes long ends with -ECANCELED. */
void s3_client_interrupt(struct s3_client *client);
/*
 * Before any request: s3_perform() is to interrupt the client once this is set, and with no grace
 * if it has only read. May be NULL.
 */
void s3_client_heed(struct s3_client *client, const atomic_bool *cancelled);
/* See term.h. It is all zeros unless it is set up, before any request. */
struct write_term *s3_client_term(struct s3_client *client);
/* Lasts as long as the client. NULL if the settings name none. */
const struct endpoint *s3_client_endpoint(struct s3_client *client, GError **error);

/* Copies `object`. */
void s3_request_init(struct s3_request *request, const char *method, const char *object);
void s3_request_clear(struct s3_request *request);
typedef struct s3_request s3_request;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(s3_request, s3_request_clear)
/* These copy their texts, which are not escaped, and may come in any order. A name is lower case.
 */
void s3_query(struct s3_request *request, const char *name, const char *value);
void s3_header(struct s3_request *request, const char *name, const char *value);
/* NULL if there is none. */
const char *s3_request_query(const struct s3_request *request, const char *name);
const char *s3_request_header(const struct s3_request *request, const char *name);
const char *s3_reply_header(const struct s3_request *request, const char *name);
struct bytes s3_reply_body(const struct s3_request *request);

/*
 * Does not block: past what the server bears at once, a request waits its turn. One that has ended
 * may be submitted again. `done` runs within this call if the client cannot start at all, which
 * cannot be once a request has been answered.
 */
void s3_submit(struct s3_client *client, struct s3_request *request);
/* Submits requests that have no `done`, and waits for them all. */
void s3_perform(struct s3_client *client, struct s3_request *const *requests, size_t count);
/* These do nothing to a request that has ended; it must not have been cleared. */
void s3_wake(struct s3_client *client, struct s3_request *request);
void s3_cancel(struct s3_client *client, struct s3_request *request);
