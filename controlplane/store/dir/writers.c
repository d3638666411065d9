#include "controlplane/store/dir/writers.h"

#include <linux/magic.h>
#include <signal.h>

int writers_keep_out(const struct visit *visit, int fd)
{
    /* A server grants leases at its pleasure, so its refusal tells nothing. FUSE's are the
     * kernel's. */
    bool by_server = visit->store->store.is_remote && visit->root.disk.f_type != FUSE_SUPER_MAGIC;

    /* A waiting writer raises a signal: one that is ignored by default. */
    if (!by_server && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 &&
        errno == EAGAIN)
        return -EAGAIN;
    return 0;
}

bool writers_have_open(const struct visit *visit, int directory, const char *name)
{
    int fd = node_open_to_read(directory, name, 0, false);
    bool is_open = fd < 0 ? store_error_is_shortage(fd) : writers_keep_out(visit, fd) == -EAGAIN;

    node_close(&fd);
    return is_open;
}
