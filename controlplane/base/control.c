#include "controlplane/base/control.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

char *control_default_home(void)
{
    const char *home = g_getenv("SPATE_HOME");

    if (home && *home)
        return g_strdup(home);
    if (geteuid() == 0)
        return g_strdup("/var/lib/spate");
    return g_build_filename(g_get_user_state_dir(), "spate", NULL);
}

bool socket_address(const char *directory, int directory_fd, const char *name,
                    struct sockaddr_un *address)
{
    char *path = address->sun_path;
    size_t room = sizeof address->sun_path;

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return (size_t)snprintf(path, room, "%s/%s", directory, name) < room ||
           (size_t)snprintf(path, room, "/proc/self/fd/%d/%s", directory_fd, name) < room;
}

struct sockaddr_un control_address(const char *home, int home_fd)
{
    struct sockaddr_un address;

    socket_address(home, home_fd, CONTROL_SOCKET, &address);
    return address;
}
