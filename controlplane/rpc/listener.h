/* A listening Unix socket at a path of any length. Control thread only. */
#pragma once

#include <event2/event.h>
#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct listener;

/*
 * Nobody can connect before the socket has `mode`. It replaces a socket on which nothing listens,
 * and nothing else. `accepted` takes each connection, which is nonblocking. NULL with `error`.
 */
struct listener *listener_open(struct event_base *base, const char *path, mode_t mode,
                               void (*accepted)(void *context, int fd), void *context,
                               GError **error);
/* Lets that group connect too. */
bool listener_open_to_group(const struct listener *listener, gid_t group, GError **error);
/* Removes the socket, unless something else has taken its place. */
void listener_close(struct listener *listener);
