#include "controlplane/rpc/rpc.h"

#include "controlplane/base/json_fields.h"
#include "controlplane/base/text.h"
#include "controlplane/rpc/lines.h"

#include <string.h>

struct rpc_server {
    struct line_server *lines;
    rpc_handler_fn *handler;
    void *context;
    bool (*is_read_only)(const char *method, const json_t *parameters); /* or NULL */
    unsigned reader_subscriptions;
};

struct rpc_call {
    const struct rpc_outlet *outlet;
    void *client;         /* NULL once it has gone */
    json_t *id;           /* NULL for a notification, which gets no answer */
    unsigned *counted_in; /* or NULL */
    void (*cancel)(void *context);
    void (*drained)(void *context);
    void *context;
};

static char *answer_text(json_t *id, const char *member, json_t *value)
{
    json_auto_t *answer = json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, member, value);

    return json_dumps(answer, JSON_COMPACT);
}

static json_t *error_object(enum control_error code, const char *message)
{
    g_autofree char *printable = text_printable(message);

    return json_pack("{si ss}", "code", code, "message", printable);
}

static void free_call(struct rpc_call *call)
{
    if (call->counted_in)
        --*call->counted_in;
    json_decref(call->id);
    g_free(call);
}

/* Takes `value`. */
static void end_call(struct rpc_call *call, const char *member, json_t *value)
{
    g_autofree char *text = answer_text(call->id ? call->id : json_null(), member, value);

    if (call->client)
        call->outlet->answer(call->client, call->id ? text : NULL);
    free_call(call);
}

void rpc_reply(struct rpc_call *call, json_t *result)
{
    end_call(call, "result", result);
}

void rpc_fail(struct rpc_call *call, enum control_error code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    end_call(call, "error", error_object(code, message));
}

void rpc_on_cancel(struct rpc_call *call, void (*cancel)(void *context), void *context)
{
    call->cancel = cancel;
    call->context = context;
}

void rpc_client_drained(const struct rpc_call *call)
{
    if (call->drained)
        call->drained(call->context);
}

void rpc_on_drained(struct rpc_call *call, void (*drained)(void *context))
{
    call->drained = drained;
}

void rpc_subscribe(struct rpc_call *call, json_t *result, void (*drained)(void *context))
{
    g_autofree char *text = answer_text(call->id ? call->id : json_null(), "result", result);

    rpc_on_drained(call, drained);
    if (call->id)
        rpc_notify(call, text);
}

char *rpc_notification(const char *method, json_t *parameters)
{
    json_auto_t *message =
        json_pack("{ss ss sO}", "jsonrpc", "2.0", "method", method, "params", parameters);

    return json_dumps(message, JSON_COMPACT);
}

void rpc_notify(struct rpc_call *call, const char *notification)
{
    call->outlet->send(call->client, notification);
}

size_t rpc_backlog(const struct rpc_call *call)
{
    return call->outlet->backlog(call->client);
}

void rpc_client_gone(struct rpc_call *call)
{
    call->client = NULL;
    if (call->cancel) {
        call->cancel(call->context);
        free_call(call);
    }
}

struct rpc_call *rpc_call_new(const struct rpc_outlet *outlet, void *client)
{
    struct rpc_call *call = g_new(struct rpc_call, 1);

    *call = (struct rpc_call){.outlet = outlet, .client = client, .id = json_null()};
    return call;
}

static void answer_line(void *client, const char *text)
{
    line_answer(client, text);
}

static void send_line(void *client, const char *text)
{
    line_send(client, text);
}

static size_t backlog_of_lines(const void *client)
{
    return line_backlog(client);
}

static const struct rpc_outlet TO_SOCKET = {answer_line, send_line, backlog_of_lines};

static void on_client_gone(void *call)
{
    rpc_client_gone(call);
}

static void on_drained(void *call)
{
    rpc_client_drained(call);
}

static bool is_id(const json_t *id)
{
    return json_is_string(id) || json_is_number(id) || json_is_null(id);
}

static const char *request_fault(const json_t *request)
{
    const json_t *id = json_object_get(request, "id");

    if (!json_is_object(request))
        return "a request must be one JSON object on a line; batches are not taken";
    if (id && !is_id(id))
        return "\"id\" must be a string, a number or null";
    if (g_strcmp0(json_text(request, "jsonrpc"), "2.0") != 0)
        return "\"jsonrpc\" must be \"2.0\"";
    if (!json_is_string(json_object_get(request, "method")))
        return "\"method\" must be a string";
    if (json_object_size(request) > 2U + !!id + !!json_object_get(request, "params"))
        return "a request may have only \"jsonrpc\", \"id\", \"method\" and \"params\"";
    return NULL;
}

/* False ends the call. */
static bool admit_reader(struct rpc_server *server, struct rpc_call *call, const char *method,
                         const json_t *parameters)
{
    if (!server->is_read_only || !server->is_read_only(method, parameters)) {
        rpc_fail(call, CONTROL_NOT_ALLOWED,
                 "the group " CONTROL_GROUP " may only use the commands that look; use sudo");
        return false;
    }
    if (strcmp(method, "events") != 0)
        return true;
    if (server->reader_subscriptions == RPC_READER_SUBSCRIPTIONS_MAX) {
        rpc_fail(call, CONTROL_REFUSED,
                 "%d clients of the group " CONTROL_GROUP
                 " follow the events, which is its limit; stop one, or use sudo",
                 RPC_READER_SUBSCRIPTIONS_MAX);
        return false;
    }
    server->reader_subscriptions++;
    call->counted_in = &server->reader_subscriptions;
    return true;
}

static void dispatch(struct rpc_server *server, struct rpc_call *call, const json_t *request)
{
    const char *fault = request_fault(request);
    json_t *id = json_object_get(request, "id");
    json_t *parameters = json_object_get(request, "params");
    const char *method = json_text(request, "method");
    json_auto_t *none = json_object();

    if (is_id(id) || !fault)
        call->id = json_incref(id);
    if (!parameters || (json_is_array(parameters) && json_array_size(parameters) == 0))
        parameters = none;

    if (fault)
        rpc_fail(call, CONTROL_BAD_REQUEST, "%s", fault);
    else if (!json_is_object(parameters))
        rpc_fail(call, CONTROL_BAD_PARAMETERS, "\"params\" must be an object");
    else if (!line_is_from_reader(call->client) || admit_reader(server, call, method, parameters))
        server->handler(server->context, call, method, parameters);
}

static void on_line(void *context, struct line_client *client, const char *line, size_t length)
{
    struct rpc_call *call = rpc_call_new(&TO_SOCKET, client);
    json_error_t syntax;

    line_on_gone(client, on_client_gone, call);
    line_on_drained(client, on_drained);
    if (!line && line_is_from_reader(client)) {
        rpc_fail(call, CONTROL_NOT_ALLOWED,
                 "a request of the group " CONTROL_GROUP " may have at most %d KiB; use sudo",
                 CONTROL_READER_REQUEST_KIB_MAX);
        return;
    }
    if (!line) {
        rpc_fail(call, CONTROL_BAD_REQUEST, "a request may have at most %d MiB",
                 CONTROL_REQUEST_MIB_MAX);
        return;
    }

    json_auto_t *request =
        json_loadb(line, length, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &syntax);
    if (request)
        dispatch(context, call, request);
    else
        rpc_fail(call, CONTROL_NOT_JSON, "the request is not valid JSON: %s", syntax.text);
}

static char *refusal_at_limit(const char *who, int connections)
{
    g_autofree char *full = g_strdup_printf(
        "%s has %d control connections, which is its limit; close some", who, connections);

    return answer_text(json_null(), "error", error_object(CONTROL_REFUSED, full));
}

struct rpc_server *rpc_listen(struct event_base *base, const struct home *home,
                              rpc_handler_fn *handler, void *context, GError **error)
{
    struct rpc_server *server = g_new0(struct rpc_server, 1);
    g_autofree char *to_owner = refusal_at_limit("the daemon", RPC_CONNECTIONS_MAX);
    g_autofree char *to_reader = refusal_at_limit("the group " CONTROL_GROUP, RPC_READERS_MAX);
    const struct line_options options = {
        .base = base,
        .home = home,
        .owners = {(size_t)CONTROL_REQUEST_MIB_MAX << 20, RPC_CONNECTIONS_MAX, to_owner},
        .readers = {(size_t)CONTROL_READER_REQUEST_KIB_MAX << 10, RPC_READERS_MAX, to_reader},
        .on_line = on_line,
        .context = server,
    };

    server->handler = handler;
    server->context = context;
    server->lines = line_listen(&options, error);
    if (server->lines)
        return server;
    g_free(server);
    return NULL;
}

bool rpc_share(struct rpc_server *server, const char *path,
               bool (*is_read_only)(const char *method, const json_t *parameters), GError **error)
{
    server->is_read_only = is_read_only;
    return line_share(server->lines, path, error);
}

void rpc_close(struct rpc_server *server)
{
    if (!server)
        return;
    line_close(server->lines);
    g_free(server);
}
