/*
 * A JSON-RPC 2.0 server on the control socket, one JSON text a line. Each connection has one call
 * under way at most, so its answers come in order. Control thread only; SIGPIPE must be ignored.
 */
#pragma once

#include "controlplane/base/control.h"
#include "controlplane/config/home.h"

#include <event2/event.h>
#include <jansson.h>

enum {
    RPC_CONNECTIONS_MAX = 256,
    RPC_READERS_MAX = 64,
    RPC_READER_SUBSCRIPTIONS_MAX = 8, /* half of all */
};

struct rpc_server;
struct rpc_call;

/* `parameters` is an object. It and `method` are valid during the call. */
typedef void rpc_handler_fn(void *context, struct rpc_call *call, const char *method,
                            json_t *parameters);

/* Replaces a socket left in the home, which is locked and outlives the server. */
struct rpc_server *rpc_listen(struct event_base *base, const struct home *home,
                              rpc_handler_fn *handler, void *context, GError **error);

/*
 * Listens at `path` too, where CONTROL_GROUP may connect. A client that is neither root nor the
 * daemon's user may make only the calls that `is_read_only` passes.
 */
bool rpc_share(struct rpc_server *server, const char *path,
               bool (*is_read_only)(const char *method, const json_t *parameters), GError **error);

/* Removes the sockets and drops every client. */
void rpc_close(struct rpc_server *server);

/*
 * Each call is ended once, in the handler or later, by one of these, even if its client or the
 * server has gone. rpc_reply() takes `result`.
 */
void rpc_reply(struct rpc_call *call, json_t *result);
void rpc_fail(struct rpc_call *call, enum control_error code, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* If the client goes away first, `cancel` runs instead, and that ends the call. */
void rpc_on_cancel(struct rpc_call *call, void (*cancel)(void *context), void *context);

/*
 * Answers with `result`, which it takes, but keeps the call for notifications until the `cancel` of
 * rpc_on_cancel() ends it. `drained` gets the same context, each time that all has left.
 */
void rpc_subscribe(struct rpc_call *call, json_t *result, void (*drained)(void *context));

/* Only that last part, for a call whose notifications come before its answer. */
void rpc_on_drained(struct rpc_call *call, void (*drained)(void *context));

/* One text may go to many. The caller g_free()s it. */
char *rpc_notification(const char *method, json_t *parameters);
/* Always queues, so the caller must mind rpc_backlog(), the bytes that have not yet left. */
void rpc_notify(struct rpc_call *call, const char *notification);
size_t rpc_backlog(const struct rpc_call *call);

/* How the texts of a call that did not come by the socket reach its client. None runs a callback.
 */
struct rpc_outlet {
    void (*answer)(void *client, const char *text); /* the call is then gone */
    void (*send)(void *client, const char *text);
    size_t (*backlog)(const void *client);
};

struct rpc_call *rpc_call_new(const struct rpc_outlet *outlet, void *client);
/* What the maker of such a call tells it, until it has been answered or its client has gone. */
void rpc_client_gone(struct rpc_call *call);
void rpc_client_drained(const struct rpc_call *call);
