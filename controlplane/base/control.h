/* What the daemon and its clients must agree on. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/un.h>

#define CONTROL_SOCKET "control.sock"
/* Where the service has its --control socket, and who may read there. */
#define CONTROL_SERVICE_FOLDER "/run/spate"
#define CONTROL_GROUP "spate"

enum {
    CONTROL_REQUEST_MIB_MAX = 8,
    CONTROL_READER_REQUEST_KIB_MAX = 64,
};

/* JSON-RPC's codes, and ours. */
enum control_error {
    CONTROL_NOT_JSON = -32700,
    CONTROL_BAD_REQUEST = -32600,
    CONTROL_UNKNOWN_METHOD = -32601,
    CONTROL_BAD_PARAMETERS = -32602,
    CONTROL_REFUSED = -32000,
    CONTROL_NOT_ALLOWED = -32001,
};

/* The home when no --home is given. The caller g_free()s it. */
char *control_default_home(void);

/*
 * A Unix socket's address, however long its directory's path. It may name `directory_fd`, so keep
 * that open. False if `name` itself is too long.
 */
bool socket_address(const char *directory, int directory_fd, const char *name,
                    struct sockaddr_un *address);
/* The same for the control socket. */
struct sockaddr_un control_address(const char *home, int home_fd);
