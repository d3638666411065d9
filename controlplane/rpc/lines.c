#include "controlplane/rpc/lines.h"

#include "controlplane/base/control.h"
#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/rpc/listener.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <grp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    IDLE_US = G_USEC_PER_SEC, /* after which a client may have to make way */
    UNFINISHED_BYTES_MAX = 32 << 20,
    /* A reader's line is charged five times what it took, within these bounds. */
    CHARGE_FACTOR = 5,
    CHARGE_US_MIN = 5000,
    CHARGE_US_MAX = G_USEC_PER_SEC,
    CREDIT_US = 250000,
};

struct crowd {
    size_t line_max;
    unsigned clients_max;
    char *refusal;
    GQueue clients; /* the one that has been quiet longest comes first */
    size_t unfinished_bytes;
};

struct line_server {
    struct line_options options;
    struct listener *listener;
    struct listener *shared_listener; /* or NULL */
    struct crowd owners;
    struct crowd readers;
    int64_t readers_paid_at;
    GQueue readers_in_line;
    struct event *next_reader;
    /*
     * A client that has only finished writing, as `nc` does, still wants its answer. One that has
     * closed does not. libevent cannot tell them apart, and EPOLLHUP can.
     */
    int hangups;
    struct event *hangup_seen;
};

struct line_client {
    struct line_server *server;
    struct crowd *crowd;
    GList in_crowd;
    int64_t active_at;
    bool is_in_line;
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

static void set_searched(struct line_client *client, size_t bytes)
{
    client->crowd->unfinished_bytes += bytes - client->searched;
    client->searched = bytes;
}

static void drop(struct line_client *client)
{
    if (client->unanswered) {
        watch_for_hangup(client, EPOLL_CTL_DEL);
        client->gone(client->context);
    }
    if (client->is_in_line)
        g_queue_remove(&client->server->readers_in_line, client);
    set_searched(client, 0);
    g_queue_unlink(&client->crowd->clients, &client->in_crowd);
    bufferevent_free(client->socket);
    g_free(client);
}

static void note_activity(struct line_client *client)
{
    client->active_at = g_get_monotonic_time();
    g_queue_unlink(&client->crowd->clients, &client->in_crowd);
    g_queue_push_tail_link(&client->crowd->clients, &client->in_crowd);
}

bool line_is_from_reader(const struct line_client *client)
{
    return client->crowd == &client->server->readers;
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
    note_activity(client);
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
    bool too_long = length > client->crowd->line_max;

    if (end < 0 && !too_long && !client->skipping && !client->input_ended) {
        set_searched(client, available);
        return false;
    }
    if (!client->skipping && length > 0)
        deliver(client, too_long ? NULL : (char *)evbuffer_pullup(input, (ev_ssize_t)length),
                length);
    evbuffer_drain(input, length + ending);
    set_searched(client, 0);
    client->skipping = end < 0;
    return true;
}

static bool is_ready(const struct line_client *client)
{
    return !client->unanswered && line_backlog(client) == 0;
}

static int64_t readers_pause(const struct line_server *server)
{
    return MAX(server->readers_paid_at - CREDIT_US - g_get_monotonic_time(), 0);
}

static void call_next_reader(struct line_server *server)
{
    int64_t pause = readers_pause(server);
    struct timeval delay = {pause / G_USEC_PER_SEC, pause % G_USEC_PER_SEC};

    if (server->readers_in_line.length > 0 && !evtimer_pending(server->next_reader, NULL))
        evtimer_add(server->next_reader, &delay);
}

static void line_up(struct line_client *reader)
{
    size_t available = evbuffer_get_length(bufferevent_get_input(reader->socket));

    if (reader->is_in_line || !is_ready(reader) || available == 0 ||
        (available == reader->searched && !reader->input_ended))
        return;
    reader->is_in_line = true;
    g_queue_push_tail(&reader->server->readers_in_line, reader);
    call_next_reader(reader->server);
}

/* Those that have sat longest on half a line go. */
static void limit_unfinished_lines(const struct line_client *spared)
{
    const struct crowd *crowd = spared->crowd;
    GList *next;

    for (GList *link = crowd->clients.head; link && crowd->unfinished_bytes > UNFINISHED_BYTES_MAX;
         link = next) {
        struct line_client *client = link->data;

        next = link->next;
        if (client != spared && client->searched > UNFINISHED_BYTES_MAX / crowd->clients_max)
            drop(client);
    }
}

/* Runs when input has come, and when all output has left. */
static void serve(struct bufferevent *socket, void *context)
{
    struct line_client *client = context;

    if (client->drained && line_backlog(client) == 0)
        client->drained(client->context);
    if (line_is_from_reader(client))
        line_up(client);
    else
        while (is_ready(client) && take_line(client))
            continue;
    limit_unfinished_lines(client);
    if (!is_ready(client) || client->is_in_line)
        bufferevent_disable(socket, EV_READ);
    else if (client->input_ended)
        drop(client);
    else
        bufferevent_enable(socket, EV_READ);
}

static void serve_next_reader(evutil_socket_t unused, short events, void *context)
{
    struct line_server *server = context;
    struct line_client *reader = g_queue_pop_head(&server->readers_in_line);
    int64_t began = g_get_monotonic_time();

    (void)unused;
    (void)events;
    if (!reader)
        return;
    reader->is_in_line = false;
    take_line(reader);

    int64_t charge = (g_get_monotonic_time() - began) * CHARGE_FACTOR;
    server->readers_paid_at =
        MAX(server->readers_paid_at, began) + CLAMP(charge, CHARGE_US_MIN, CHARGE_US_MAX);
    call_next_reader(server);
    if (!reader->unanswered)
        serve(reader->socket, reader);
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

static void refuse(const struct crowd *crowd, int fd)
{
    send(fd, crowd->refusal, strlen(crowd->refusal), 0);
}

static bool make_room(const struct crowd *crowd)
{
    if (crowd->clients.length < crowd->clients_max)
        return true;
    for (GList *link = crowd->clients.head; link; link = link->next) {
        struct line_client *client = link->data;

        if (client->unanswered || client->is_in_line ||
            g_get_monotonic_time() - client->active_at < IDLE_US)
            continue;
        if (line_backlog(client) == 0)
            refuse(crowd, bufferevent_getfd(client->socket));
        drop(client);
        return true;
    }
    return false;
}

static bool is_owner(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

static void on_accept(void *context, int fd)
{
    struct line_server *server = context;
    struct crowd *crowd = is_owner(fd) ? &server->owners : &server->readers;

    if (!make_room(crowd)) {
        refuse(crowd, fd);
        close(fd);
        return;
    }

    struct line_client *client = g_new(struct line_client, 1);
    *client = (struct line_client){
        .server = server,
        .crowd = crowd,
        .in_crowd = {.data = client},
        .active_at = g_get_monotonic_time(),
        .socket = bufferevent_socket_new(server->options.base, fd, BEV_OPT_CLOSE_ON_FREE),
    };
    bufferevent_setcb(client->socket, serve, serve, on_socket_event, client);
    bufferevent_enable(client->socket, EV_READ);
    g_queue_push_tail_link(&crowd->clients, &client->in_crowd);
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

static struct crowd crowd_within(const struct line_limits *limits)
{
    return (struct crowd){limits->line_max, limits->clients_max,
                          .refusal = g_strconcat(limits->refusal, "\n", NULL)};
}

static void disperse(struct crowd *crowd)
{
    while (crowd->clients.tail)
        drop(g_queue_peek_tail(&crowd->clients));
    g_free(crowd->refusal);
}

struct line_server *line_listen(const struct line_options *options, GError **error)
{
    struct line_server *server = g_new0(struct line_server, 1);
    char *path = g_build_filename(options->home->path, CONTROL_SOCKET, NULL);

    server->options = *options;
    server->owners = crowd_within(&options->owners);
    server->readers = crowd_within(&options->readers);
    server->next_reader = evtimer_new(options->base, serve_next_reader, server);
    if (watch_hangups(server, error))
        server->listener = listener_open(options->base, path, 0600, on_accept, server, error);
    g_free(path);
    if (server->listener)
        return server;
    line_close(server);
    return NULL;
}

bool line_share(struct line_server *server, const char *path, GError **error)
{
    g_autoptr(GError) cause = NULL;

    server->shared_listener =
        listener_open(server->options.base, path, 0600, on_accept, server, error);
    if (!server->shared_listener)
        return false;

    const struct group *group = getgrnam(CONTROL_GROUP);
    if (!group)
        log_warning("%s is closed to other users, since there is no group " CONTROL_GROUP
                    "; run `groupadd --system " CONTROL_GROUP "`, and start spated again",
                    path);
    else if (!listener_open_to_group(server->shared_listener, group->gr_gid, &cause))
        log_warning("%s is closed to the group " CONTROL_GROUP
                    ": %s; run spated as root, or as one of that group",
                    path, cause->message);
    return true;
}

void line_close(struct line_server *server)
{
    g_clear_pointer(&server->shared_listener, listener_close);
    g_clear_pointer(&server->listener, listener_close);
    g_clear_pointer(&server->hangup_seen, event_free);
    disperse(&server->readers);
    disperse(&server->owners);
    event_free(server->next_reader);
    if (server->hangups >= 0)
        close(server->hangups);
    g_free(server);
}
