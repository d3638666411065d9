#include "controlplane/volume/nbd/client.h"

#include "controlplane/base/log.h"
#include "controlplane/volume/nbd/session.h"
#include "controlplane/volume/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

enum {
    INPUT_SIZE = 128 * 1024,
    RETRY_NANOSECONDS = 10 * 1000 * 1000,
};

struct nbd_client {
    struct nbd_session session;
    int fd;
    bool is_dismissed;
    bool is_cut;

    struct ring_completion writable;
    bool awaits_writable;
    bool is_half_closed;
    struct __kernel_timespec retry;

    struct ring_completion received;
    bool is_receiving;
    struct msghdr message;
    struct iovec vectors[2]; /* the session's place, and then `input` */
    struct decoder unread;   /* within `input` */
    uint8_t *input;
};

/* What the ring still has out on the socket completes at once. */
static void cut(struct nbd_client *client)
{
    if (!client->is_cut)
        shutdown(client->fd, SHUT_RDWR);
    client->is_cut = true;
    nbd_session_end(&client->session);
}

static void receive(struct nbd_client *client)
{
    size_t kept = decoder_left(&client->unread); /* a part of a header */
    size_t ahead;

    memmove(client->input, client->unread.at, kept);
    client->unread = decoder_over(client->input, kept);
    client->vectors[0] = nbd_session_place(&client->session, &ahead);
    client->vectors[1] = (struct iovec){client->input + kept, MIN(ahead, INPUT_SIZE) - kept};
    client->message = (struct msghdr){.msg_iov = client->vectors, .msg_iovlen = 2};
    client->is_receiving = true;
    io_uring_prep_recvmsg(ring_prepare(client->session.volume->ring, &client->received), client->fd,
                          &client->message, 0);
}

static bool has_hung_up(const struct nbd_client *client)
{
    return poll(&(struct pollfd){.fd = client->fd}, 1, 0) > 0;
}

void nbd_client_resume(struct nbd_client *client)
{
    struct nbd_session *session = &client->session;

    /* What a dead client left in its socket must not land on top of its successor's writes. */
    if (session->need == NBD_NEEDS_ROOM && has_hung_up(client))
        cut(client);
    nbd_session_advance(session, &client->unread);
    if (session->need == NBD_NEEDS_INPUT && !client->is_receiving) {
        receive(client);
    } else if (session->need == NBD_IS_GARBLED) {
        log_warning("%s: an NBD client is cut off: a request had the wrong magic number",
                    session->volume->name);
        nbd_session_end(session);
    } else if (session->need == NBD_READ_BROKE) {
        log_warning("%s: an NBD client is cut off: a read failed after its reply had begun",
                    session->volume->name);
        cut(client);
    }
}

static void on_received(struct ring_completion *completion, int result)
{
    struct nbd_client *client = CONTAINER_OF(completion, struct nbd_client, received);

    client->is_receiving = false;
    if (result > 0) {
        size_t placed = MIN((size_t)result, client->vectors[0].iov_len);

        nbd_session_placed(&client->session, placed);
        client->unread.end += (size_t)result - placed;
    } else if (result != -EINTR && result != -EAGAIN) {
        nbd_session_end(&client->session);
    }
    nbd_client_resume(client);
}

static void on_writable(struct ring_completion *completion, int result)
{
    struct nbd_client *client = CONTAINER_OF(completion, struct nbd_client, writable);

    client->awaits_writable = false;
    if (result < 0 || result & POLLRDHUP)
        client->is_half_closed = true;
}

/* The ring's poll returns at once on a socket that the client has shut for writing. */
static void await_writable(struct nbd_client *client)
{
    struct io_uring_sqe *entry = ring_prepare(client->session.volume->ring, &client->writable);

    client->awaits_writable = true;
    if (client->is_half_closed)
        io_uring_prep_timeout(entry, &client->retry, 0, 0);
    else
        io_uring_prep_poll_add(entry, client->fd, POLLOUT);
}

static void send_replies(struct nbd_client *client)
{
    struct nbd_session *session = &client->session;
    bool is_over = session->need == NBD_NEEDS_NOTHING && session->commands == 0;
    bool is_last_chance = is_over && client->is_dismissed;

    if (client->awaits_writable && !is_last_chance)
        return;

    int result = nbd_outbox_send(&session->outbox, client->fd);
    if (result == -EAGAIN && !is_last_chance)
        await_writable(client);
    else if (result < 0 || is_over)
        cut(client);
}

bool nbd_client_end_turn(struct nbd_client *client)
{
    if (!client->is_cut)
        send_replies(client);
    if (!client->is_cut)
        return true;
    nbd_outbox_clear(&client->session.outbox);
    if (client->session.commands > 0 || client->is_receiving || client->awaits_writable)
        return true;
    nbd_session_clear(&client->session);
    close(client->fd);
    g_free(client->input);
    g_free(client);
    return false;
}

struct nbd_client *nbd_client_new(const struct nbd_volume *volume, struct nbd_budget *budget,
                                  int fd, uint64_t size)
{
    struct nbd_client *client = g_new0(struct nbd_client, 1);

    /* Some kernels' rings do not wait on a socket that is marked as nonblocking. */
    fcntl(fd, F_SETFL, 0);
    nbd_session_init(&client->session, volume, budget, size);
    client->fd = fd;
    client->writable.done = on_writable;
    client->retry.tv_nsec = RETRY_NANOSECONDS;
    client->received.done = on_received;
    client->input = g_malloc(INPUT_SIZE);
    client->unread = decoder_over(client->input, 0);
    receive(client);
    return client;
}

void nbd_client_dismiss(struct nbd_client *client)
{
    client->is_dismissed = true;
    nbd_session_end(&client->session);
}

bool nbd_client_is_active(const struct nbd_client *client)
{
    return client->session.need != NBD_NEEDS_NOTHING;
}

bool nbd_client_is_held(const struct nbd_client *client)
{
    const struct nbd_session *session = &client->session;

    return session->unflushed.length > 0 ||
           (session->need == NBD_NEEDS_ROOM && session->share.budget->has_eased);
}
