/* HOST[:PORT] as operators write it. An IPv6 address needs brackets only before a port. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>

enum {
    CONFIG_DEFAULT_PORT = 7440
};

/* A peer's address as HOST:PORT or [IPv6]:PORT, or NULL. Looks nothing up. */
char *config_peer_address(const char *text, GError **error);

/* Where to listen. NULL or an empty HOST means all addresses. Blocks to look a name up. */
bool config_listen_address(const char *text, struct sockaddr_storage *address, GError **error);
