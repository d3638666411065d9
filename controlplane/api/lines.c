#include "controlplane/api/lines.h"

#include "controlplane/api/listener.h"
#include "controlplane/base/control.h"
#include "controlplane/base/error.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

struct line_server {
    struct line_options options;
    char *refusal;
    struct listener *listener;
    GPtrArray *clients;
    /*
     * A client that has only finished writing, as `nc` does, still wants its answer. One that has
     * closed does not. libevent cannot tell them apart, and EPOLLHUP can.
     */
    int hangups;
    struct event *hangup_seen;
};

struct line_client {
    struct line_server *server;
    struct bufferevent *socket;
    size_t searched; /* bytes of input known to hold no newline */
    bool skipping;   /* the rest of a line that was too long */
    bool input_ended;
    bool unanswered;
    void (*gone)(void *context);
    void (*drained)(void *context);
    void *context;
};

static void watch_for_hangup(struct line_client *client, int operation)
{
    struct epoll_event event = {.data.ptr = client};

    epoll_ctl(client->server->hangups, operation, bufferevent_getfd(client->socket), &event);
}

static void drop(struct line_client *client)
{
    if (client->unanswered) {
        watch_for_hangup(client, EPOLL_CTL_DEL);
        client->gone(client->context);
    }
    g_ptr_array_remove_fast(client->server->clients, client);
    bufferevent_free(client->socket);
    g_free(client);
}

void line_on_gone(struct line_client *client, void (*gone)(void *context), void *context)
{
    client->gone = gone;
    client->context = context;
}

void line_on_drained(struct line_client *client, void (*drained)(void *context))
{
    client->drained = drained;
}

void line_send(struct line_client *client, const char *text)
{
    struct evbuffer *output = bufferevent_get_output(client->socket);

    evbuffer_add(output, text, strlen(text));
    evbuffer_add(output, "\n", 1);
}

size_t line_backlog(const struct line_client *client)
{
    return evbuffer_get_length(bufferevent_get_output(client->socket));
}

void line_answer(struct line_client *client, const char *text)
{
    client->unanswered = false;
    client->drained = NULL;
    watch_for_hangup(client, EPOLL_CTL_DEL);
    if (text)
        line_send(client, text);
    else
        bufferevent_trigger(client->socket, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
}

static void deliver(struct line_client *client, const char *line, size_t length)
{
    const struct line_options *options = &client->server->options;

    client->unanswered = true;
    watch_for_hangup(client, EPOLL_CTL_ADD);
    options->on_line(options->context, client, line, length);
}

/* Deals with the next line, or with a part of one that is too long. False if it needs more. */
static bool take_line(struct line_client *client)
{
    struct evbuffer *input = bufferevent_get_input(client->socket);
    size_t available = evbuffer_get_length(input);
    struct evbuffer_ptr from;
    size_t ending = 0;

    if (available == 0)
        return false;
    evbuffer_ptr_set(input, &from, client->searched, EVBUFFER_PTR_SET);
    ev_ssize_t end = evbuffer_search_eol(input, &from, &ending, EVBUFFER_EOL_LF).pos;
    size_t length = end >= 0 ? (size_t)end : available;
    bool too_long = length > client->server->options.line_max;

    if (end < 0 && !too_long && !client->skipping && !client->input_ended) {
        client->searched = available;
        return false;
    }
    if (!client->skipping && length > 0)
        deliver(client, too_long ? NULL : (char *)evbuffer_pullup(input, (ev_ssize_t)length),
                length);
    evbuffer_drain(input, length + ending);
    client->searched = 0;
    client->skipping = end < 0;
    return true;
}

static bool is_ready(const struct line_client *client)
{
    return !client->unanswered && line_backlog(client) == 0;
}

/* Runs when input has come, and when all output has left. */
static void serve(struct bufferevent *socket, void *context)
{
    struct line_client *client = context;

    if (client->drained && line_backlog(client) == 0)
        client->drained(client->context);
    while (is_ready(client) && take_line(client))
        continue;
    if (!is_ready(client))
        bufferevent_disable(socket, EV_READ);
    else if (client->input_ended)
        drop(client);
    else
        bufferevent_enable(socket, EV_READ);
}

static void on_socket_event(struct bufferevent *socket, short events, void *context)
{
    struct line_client *client = context;

    if (events != (BEV_EVENT_READING | BEV_EVENT_EOF)) {
        drop(client);
        return;
    }
    client->input_ended = true;
    serve(socket, client);
}

static void on_hangup(evutil_socket_t hangups, short events, void *unused)
{
    struct epoll_event event;

    (void)events;
    (void)unused;
    while (epoll_wait(hangups, &event, 1, 0) == 1)
        drop(event.data.ptr);
}

static void on_accept(void *context, int fd)
{
    struct line_server *server = context;

    if (server->clients->len >= server->options.clients_max) {
        send(fd, server->refusal, strlen(server->refusal), 0);
        close(fd);
        return;
    }

    struct line_client *client = g_new0(struct line_client, 1);
    client->server = server;
    client->socket = bufferevent_socket_new(server->options.base, fd, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(client->socket, serve, serve, on_socket_event, client);
    bufferevent_enable(client->socket, EV_READ);
    g_ptr_array_add(server->clients, client);
}

static bool watch_hangups(struct line_server *server, GError **error)
{
    server->hangups = epoll_create1(EPOLL_CLOEXEC);
    if (server->hangups < 0)
        return error_set(error, "cannot watch the control socket: %s", g_strerror(errno));
    server->hangup_seen =
        event_new(server->options.base, server->hangups, EV_READ | EV_PERSIST, on_hangup, NULL);
    event_add(server->hangup_seen, NULL);
    return true;
}

struct line_server *line_listen(const struct line_options *options, GError **error)
{
    struct line_server *server = g_new0(struct line_server, 1);
    char *path = g_build_filename(options->home->path, CONTROL_SOCKET, NULL);

    server->options = *options;
    server->refusal = g_strconcat(options->refusal, "\n", NULL);
    server->clients = g_ptr_array_new();
    if (watch_hangups(server, error))
        server->listener = listener_open(options->base, path, 0600, on_accept, server, error);
    g_free(path);
    if (server->listener)
        return server;
    line_close(server);
    return NULL;
}

void line_close(struct line_server *server)
{
    if (server->listener)
        listener_close(server->listener);
    if (server->hangup_seen)
        event_free(server->hangup_seen);
    for (guint i = server->clients->len; i-- > 0;)
        drop(server->clients->pdata[i]);
    if (server->hangups >= 0)
        close(server->hangups);
    g_ptr_array_unref(server->clients);
    g_free(server->refusal);
    g_free(server);
}
