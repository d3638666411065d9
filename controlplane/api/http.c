/* libevent limits neither the number of connections nor the time for a request, so this does. */
#include "controlplane/api/http.h"

#include "controlplane/base/error.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    HEADER_BYTES_MAX = 16 * 1024,
    UNREAD_BYTES_MAX = HTTP_BODY_BYTES_MAX + 2 * HEADER_BYTES_MAX,
    TRUSTED_PATIENCE_FACTOR = 12,
    /* libevent's own, which the deadlines here must come before. */
    IDLE_SECONDS = 3600,
};

struct http_server {
    struct http_options options;
    struct evhttp *http;
    GQueue connections; /* the one that has waited longest for a request is first */
    uint64_t dropped;
};

struct connection {
    GList in_server;
    struct http_server *server;
    struct bufferevent *socket;
    struct evhttp_connection *http; /* NULL until it is adopted */
    struct event *deadline;
    struct http_call *call; /* that is not answered yet */
    bool is_trusted;
};

struct http_call {
    struct evhttp_request *request;
    struct connection *connection; /* NULL if the client has gone */
};

static void await_request(struct connection *connection)
{
    GQueue *connections = &connection->server->connections;
    unsigned ms = connection->server->options.patience_ms *
                  (connection->is_trusted ? TRUSTED_PATIENCE_FACTOR : 1);

    g_queue_unlink(connections, &connection->in_server);
    g_queue_push_tail_link(connections, &connection->in_server);
    event_add(connection->deadline, &(struct timeval){ms / 1000, (suseconds_t)ms % 1000 * 1000});
}

/* libevent would gather a chunk's size line without end. */
static void check_input(struct evbuffer *input, const struct evbuffer_cb_info *change,
                        void *context)
{
    struct connection *connection = context;

    (void)change;
    if (evbuffer_get_length(input) > UNREAD_BYTES_MAX)
        event_active(connection->deadline, EV_TIMEOUT, 0);
}

static void forget(struct evhttp_connection *unused, void *context)
{
    struct connection *connection = context;

    (void)unused;
    if (connection->call)
        connection->call->connection = NULL;
    evbuffer_remove_cb(bufferevent_get_input(connection->socket), check_input, connection);
    g_queue_unlink(&connection->server->connections, &connection->in_server);
    event_free(connection->deadline);
    bufferevent_decref(connection->socket);
    g_free(connection);
}

static void drop(struct connection *connection)
{
    connection->server->dropped += !connection->is_trusted;
    evhttp_connection_free(connection->http);
}

static struct connection *first_idle(const struct http_server *server, bool is_trusted)
{
    for (const GList *link = server->connections.head; link; link = link->next) {
        struct connection *connection = link->data;

        if (connection->http && !connection->call && connection->is_trusted == is_trusted)
            return connection;
    }
    return NULL;
}

/* The newcomer goes only if every other connection is waiting for an answer. */
static void make_room(struct connection *newcomer)
{
    struct connection *stranger = first_idle(newcomer->server, false);
    struct connection *trusted = stranger == newcomer ? first_idle(newcomer->server, true) : NULL;

    drop(trusted ? trusted : stranger);
}

static guint count_adopted(const struct http_server *server)
{
    guint count = 0;

    for (const GList *link = server->connections.head; link; link = link->next)
        count += ((const struct connection *)link->data)->http != NULL;
    return count;
}

/* libevent shows a connection before its first request only as its socket's callback argument. */
static void adopt(struct connection *connection)
{
    void *http = NULL;

    bufferevent_getcb(connection->socket, NULL, NULL, NULL, &http);
    if (!http) {
        forget(NULL, connection);
        return;
    }
    connection->http = http;
    evhttp_connection_set_closecb(http, forget, connection);
    setsockopt(bufferevent_getfd(connection->socket), IPPROTO_TCP, TCP_NODELAY, &(int){1},
               sizeof(int));
    await_request(connection);
    if (count_adopted(connection->server) > HTTP_CONNECTIONS_MAX)
        make_room(connection);
}

static void on_deadline(evutil_socket_t unused, short events, void *context)
{
    struct connection *connection = context;

    (void)unused;
    (void)events;
    if (!connection->http)
        adopt(connection);
    else if (!connection->call)
        drop(connection);
}

static struct bufferevent *on_connection(struct event_base *base, void *context)
{
    struct http_server *server = context;
    struct connection *connection = g_new(struct connection, 1);

    *connection = (struct connection){
        .in_server.data = connection,
        .server = server,
        .socket = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE),
        .deadline = evtimer_new(base, on_deadline, connection),
    };
    bufferevent_incref(connection->socket);
    evbuffer_add_cb(bufferevent_get_input(connection->socket), check_input, connection);
    g_queue_push_tail_link(&server->connections, &connection->in_server);
    /* That runs in this turn of the loop, before anything is read. */
    event_active(connection->deadline, EV_TIMEOUT, 0);
    return connection->socket;
}

static struct connection *connection_of(const struct http_server *server,
                                        struct evhttp_request *request)
{
    const GList *link = server->connections.tail;

    while (((struct connection *)link->data)->http != evhttp_request_get_connection(request))
        link = link->prev;
    return link->data;
}

static void on_request(struct evhttp_request *request, void *context)
{
    const struct http_server *server = context;
    struct http_call *call = g_new(struct http_call, 1);
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const struct http_request given = {
        .path = path ? path : "",
        .authorization =
            evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization"),
        .body = {evbuffer_pullup(body, -1), evbuffer_get_length(body)},
        .is_post = evhttp_request_get_command(request) == EVHTTP_REQ_POST,
    };

    *call = (struct http_call){request, connection_of(server, request)};
    call->connection->call = call;
    server->options.handle(server->options.context, call, &given);
}

void http_trust(struct http_call *call)
{
    if (call->connection)
        call->connection->is_trusted = true;
}

void http_hang_up(struct http_call *call)
{
    evhttp_add_header(evhttp_request_get_output_headers(call->request), "Connection", "close");
}

static void release_body(const void *data, size_t length, void *body)
{
    (void)data;
    (void)length;
    g_bytes_unref(body);
}

void http_answer_with(struct http_call *call, enum http_status status, const char *type,
                      GBytes *body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(call->request);

    if (call->connection) {
        call->connection->call = NULL;
        await_request(call->connection);
    }
    evhttp_add_header(headers, "Content-Type", type);
    if (status == STATUS_UNAUTHORIZED)
        evhttp_add_header(headers, "WWW-Authenticate", "Bearer");
    if (status == STATUS_BAD_METHOD)
        evhttp_add_header(headers, "Allow", "GET, HEAD");
    if (status == STATUS_UNAVAILABLE)
        evhttp_add_header(headers, "Retry-After", "1");
    if (evhttp_request_get_command(call->request) != EVHTTP_REQ_HEAD)
        evbuffer_add_reference(evhttp_request_get_output_buffer(call->request),
                               g_bytes_get_data(body, NULL), g_bytes_get_size(body), release_body,
                               g_bytes_ref(body));
    evhttp_send_reply(call->request, (int)status, NULL, NULL);
    g_free(call);
}

void http_answer(struct http_call *call, enum http_status status, const char *line)
{
    g_autoptr(GBytes) body = g_string_free_to_bytes(g_string_append_c(g_string_new(line), '\n'));

    http_answer_with(call, status, "text/plain; charset=utf-8", body);
}

uint64_t http_dropped(const struct http_server *server)
{
    return server->dropped;
}

struct http_server *http_listen(const struct http_options *options, GError **error)
{
    struct evconnlistener *listener = evconnlistener_new_bind(
        options->base, NULL, NULL,
        LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, HTTP_CONNECTIONS_MAX,
        (const struct sockaddr *)&options->address, sizeof(options->address));

    if (!listener) {
        error_set(error, "cannot listen for HTTP: %s; give another --http", g_strerror(errno));
        return NULL;
    }

    struct http_server *server = g_new(struct http_server, 1);

    *server = (struct http_server){*options, .http = evhttp_new(options->base)};
    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_max_headers_size(server->http, HEADER_BYTES_MAX);
    evhttp_set_max_body_size(server->http, HTTP_BODY_BYTES_MAX);
    evhttp_set_timeout(server->http, IDLE_SECONDS);
    evhttp_set_bevcb(server->http, on_connection, server);
    evhttp_set_gencb(server->http, on_request, server);
    evhttp_bind_listener(server->http, listener);
    return server;
}

void http_close(struct http_server *server)
{
    if (!server)
        return;
    evhttp_free(server->http);
    /* Those that were not adopted yet. */
    for (GList *link = server->connections.head, *next; link; link = next) {
        next = link->next;
        forget(NULL, link->data);
    }
    g_free(server);
}
