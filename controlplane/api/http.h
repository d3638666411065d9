/* An HTTP server that bounds what its clients can hold of it. Control thread only. */
#pragma once

#include "controlplane/store/item.h"

#include <event2/event.h>
#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>

enum {
    HTTP_BODY_BYTES_MAX = 256 * 1024,
    HTTP_CONNECTIONS_MAX = 128,
};

enum http_status {
    STATUS_OK = 200,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_NOT_FOUND = 404,
    STATUS_BAD_METHOD = 405,
    STATUS_UNAVAILABLE = 503,
};

struct http_server;
struct http_call; /* valid until it is answered */

/* Its texts and body are valid during the handler's call. */
struct http_request {
    const char *path;          /* not decoded, and without the query */
    const char *authorization; /* or NULL */
    struct bytes body;
    bool is_post; /* else a GET or a HEAD */
};

struct http_options {
    struct event_base *base;
    struct sockaddr_storage address;
    /* Must see to one http_answer(), at once or later. */
    void (*handle)(void *context, struct http_call *call, const struct http_request *request);
    void *context;
    /* For each whole request to come in; for a trusted client, twelve times as long. */
    unsigned patience_ms;
};

struct http_server *http_listen(const struct http_options *options, GError **error);
/* Every call must have been answered. */
void http_close(struct http_server *server);

/* The client has shown a secret, so its connection is the last to make room for another. */
void http_trust(struct http_call *call);
/* Closes the connection after the answer, for a client whose next request is far off. */
void http_hang_up(struct http_call *call);
void http_answer(struct http_call *call, enum http_status status, const char *line);
/* Shares `body` until it has left, and does not copy it. */
void http_answer_with(struct http_call *call, enum http_status status, const char *type,
                      GBytes *body);

/* How many connections were closed before they had shown a secret, to keep to a limit. */
uint64_t http_dropped(const struct http_server *server);
