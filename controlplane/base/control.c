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

struct sockaddr_un control_address(const char *home, int home_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t room = sizeof address.sun_path;

    if ((size_t)snprintf(address.sun_path, room, "%s/" CONTROL_SOCKET, home) >= room)
        snprintf(address.sun_path, room, "/proc/self/fd/%d/" CONTROL_SOCKET, home_fd);
    return address;
}
