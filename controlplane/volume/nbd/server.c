/* The control thread's part: the socket, and clients until they have chosen a volume. */
#include "controlplane/volume/nbd/server.h"

#include "controlplane/base/log.h"
#include "controlplane/rpc/listener.h"
#include "controlplane/volume/nbd/handshake.h"
#include "controlplane/volume/nbd/roster.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SEND_BUFFER = 1024 * 1024, /* the kernel doubles it, and caps it at net.core.wmem_max */
};

struct nbd_server {
    struct event_base *base;
    struct listener *listener;
    struct nbd_roster roster;
    GQueue newcomers; /* the oldest first */
};

struct newcomer {
    struct nbd_server *server;
    int fd;
    struct event *readable;
    struct nbd_listing *seat;
    struct nbd_handshake handshake;
};

static char **list_volumes(void *context)
{
    const struct newcomer *newcomer = context;

    return nbd_roster_list(&newcomer->server->roster);
}

static uint32_t find_volume(void *context, const char *name, bool is_chosen, uint64_t *size,
                            char **reason)
{
    struct newcomer *newcomer = context;

    return nbd_roster_find(&newcomer->server->roster, name, is_chosen ? &newcomer->seat : NULL,
                           size, reason);
}

/* Only the volume's thread gives a seat back, so one who has a seat goes there in any case. */
static void see_off(struct newcomer *newcomer)
{
    event_free(newcomer->readable);
    if (newcomer->handshake.fault)
        log_warning("an NBD client was turned away: %s", newcomer->handshake.fault);
    if (newcomer->seat)
        newcomer->seat->admit(newcomer->seat, newcomer->fd, newcomer->handshake.size);
    else
        close(newcomer->fd);
    g_queue_remove(&newcomer->server->newcomers, newcomer);
    nbd_handshake_clear(&newcomer->handshake);
    g_free(newcomer);
}

/* A client must read each reply before its next option, so one whose socket is full is at fault. */
static void reply(struct newcomer *newcomer)
{
    GByteArray *output = newcomer->handshake.output;
    bool has_failed = output->len > 0 && send(newcomer->fd, output->data, output->len,
                                              MSG_NOSIGNAL) != (ssize_t)output->len;

    g_byte_array_set_size(output, 0);
    if (has_failed)
        shutdown(newcomer->fd, SHUT_RDWR);
    if (has_failed || nbd_handshake_wants(&newcomer->handshake) == 0)
        see_off(newcomer);
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    struct newcomer *newcomer = context;
    uint8_t bytes[NBD_OPTION_MAX];
    size_t wanted = nbd_handshake_wants(&newcomer->handshake);
    ssize_t length = recv(fd, bytes, MIN(wanted, sizeof bytes), 0);

    (void)events;
    if (length > 0) {
        nbd_handshake_take(&newcomer->handshake, bytes, (size_t)length);
        reply(newcomer);
    } else if (length == 0 || (errno != EAGAIN && errno != EINTR)) {
        see_off(newcomer);
    }
}

static void on_accept(void *context, int fd)
{
    struct nbd_server *server = context;
    struct newcomer *newcomer = g_new0(struct newcomer, 1);

    if (server->newcomers.length == NBD_HANDSHAKES_MAX)
        see_off(g_queue_peek_head(&server->newcomers));
    g_queue_push_tail(&server->newcomers, newcomer);
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER}, sizeof(int));
    newcomer->server = server;
    newcomer->fd = fd;
    newcomer->readable = event_new(server->base, fd, EV_READ | EV_PERSIST, on_readable, newcomer);
    event_add(newcomer->readable, NULL);
    nbd_handshake_init(&newcomer->handshake,
                       (struct nbd_catalog){list_volumes, find_volume, newcomer});
    reply(newcomer);
}

struct nbd_server *nbd_server_start(struct event_base *base, const char *path, GError **error)
{
    struct nbd_server *server = g_new0(struct nbd_server, 1);

    server->base = base;
    server->listener = listener_open(base, path, 0660, on_accept, server, error);
    if (!server->listener) {
        g_free(server);
        return NULL;
    }
    g_mutex_init(&server->roster.lock);
    return server;
}

void nbd_server_free(struct nbd_server *server)
{
    g_assert(g_queue_is_empty(&server->roster.listings));
    listener_close(server->listener);
    while (!g_queue_is_empty(&server->newcomers))
        see_off(g_queue_peek_head(&server->newcomers));
    g_mutex_clear(&server->roster.lock);
    g_free(server);
}

struct nbd_roster *nbd_server_roster(struct nbd_server *server)
{
    return &server->roster;
}
