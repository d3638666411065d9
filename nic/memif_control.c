/* For rte_intr_fd_get. */
#define ALLOW_EXPERIMENTAL_API

#include "nic/memif_control.h"

#include <errno.h>
#include <unistd.h>

enum {
    MESSAGES_AT_ONCE = 1024
};

static __thread struct memif_control *selected;

void memif_control_select(struct memif_control *control)
{
    selected = control;
}

static struct memif_channel *find_channel(const struct rte_intr_handle *handle)
{
    for (unsigned i = 0; i < MEMIF_CHANNELS_MAX; i++)
        if (selected->channels[i].handle == handle)
            return &selected->channels[i];
    return NULL;
}

static bool is_listening(int socket)
{
    int listening = 0;
    socklen_t size = sizeof listening;
    return getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) == 0 && listening;
}

static bool partner_is_this_user(int socket)
{
    struct ucred partner;
    socklen_t size = sizeof partner;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &partner, &size) == 0 &&
           partner.uid == geteuid();
}

int hook_rte_intr_callback_register(const struct rte_intr_handle *handle,
                                    rte_intr_callback_fn callback, void *argument)
{
    struct memif_channel *channel = find_channel(NULL);
    if (!channel)
        return -ENOSPC;
    int socket = rte_intr_fd_get(handle);
    bool listens = is_listening(socket);
    if (!listens && !partner_is_this_user(socket))
        return -EPERM;
    *channel = (struct memif_channel){
        .handle = handle,
        .socket = socket,
        .listens = listens,
        .callback = callback,
        .argument = argument,
    };
    return 0;
}

int hook_rte_intr_callback_unregister(const struct rte_intr_handle *handle,
                                      rte_intr_callback_fn callback, void *argument)
{
    (void)callback, (void)argument;
    struct memif_channel *channel = find_channel(handle);
    if (!channel)
        return -ENOENT;
    if (channel->running)
        return -EAGAIN;
    channel->handle = NULL;
    return 1;
}

int hook_rte_intr_callback_unregister_pending(const struct rte_intr_handle *handle,
                                              rte_intr_callback_fn callback, void *argument,
                                              rte_intr_unregister_callback_fn finish)
{
    (void)callback, (void)argument;
    struct memif_channel *channel = find_channel(handle);
    if (!channel)
        return -ENOENT;
    channel->finish = finish;
    return 1;
}

/* The driver's read blocks, so the socket is polled first. Returns whether there was a message. */
static bool serve_message(struct memif_channel *channel)
{
    struct pollfd readable = {.fd = channel->socket, .events = POLLIN};
    if (!channel->handle || poll(&readable, 1, 0) <= 0)
        return false;
    channel->running = true;
    channel->callback(channel->argument);
    channel->running = false;
    if (channel->finish) {
        channel->finish((struct rte_intr_handle *)channel->handle, channel->argument);
        channel->handle = NULL;
    }
    return true;
}

/* A dead partner is read to its end in one go, or the driver would mix it up with its successor. */
void memif_control_serve(struct memif_control *control)
{
    selected = control;
    for (unsigned i = 0; i < MEMIF_CHANNELS_MAX; i++)
        for (unsigned served = 0; served < MESSAGES_AT_ONCE; served++)
            if (!serve_message(&control->channels[i]))
                break;
}

void memif_control_watch(const struct memif_control *control, struct port_sleep *sleep)
{
    for (unsigned i = 0; i < MEMIF_CHANNELS_MAX; i++)
        if (control->channels[i].handle)
            port_sleep_watch(sleep, control->channels[i].socket, POLLIN);
}

bool memif_control_has_partner(const struct memif_control *control)
{
    for (unsigned i = 0; i < MEMIF_CHANNELS_MAX; i++)
        if (control->channels[i].handle && !control->channels[i].listens)
            return true;
    return false;
}

void memif_control_wake_partner(const struct memif_control *control)
{
    /* The memif protocol's acknowledgement, which a driver reads and ignores at any time. */
    static const struct {
        uint16_t type;
        uint8_t body[126];
    } acknowledgement = {.type = 1};

    for (unsigned i = 0; i < MEMIF_CHANNELS_MAX; i++)
        if (control->channels[i].handle && !control->channels[i].listens)
            send(control->channels[i].socket, &acknowledgement, sizeof acknowledgement,
                 MSG_DONTWAIT | MSG_NOSIGNAL);
}

void memif_control_close(struct memif_control *control)
{
    for (unsigned i = 0; i < MEMIF_CHANNELS_MAX; i++)
        if (control->channels[i].handle)
            close(control->channels[i].socket);
    selected = NULL;
}
