#include "controlplane/store/dir/beneath.h"

#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int resolve(const struct holds *holds, int directory, const char *path)
{
    struct open_how how = {
        .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | (holds ? RESOLVE_NO_XDEV : 0),
    };
    return or_errno(syscall(SYS_openat2, directory, path, &how, sizeof(how)));
}

static int resolve_with_holds(struct holds *holds, int root, const char *path)
{
    g_autofree char *parts = g_strdup(path);
    int directory = node_open_path(root, "");
    for (char *rest = parts; rest && directory >= 0;) {
        struct hold hold = {0};
        int next = hold_take(holds, &hold, directory, S_IXUSR);
        if (next == 0)
            next = resolve(holds, directory, strsep(&rest, "/"));
        hold_release(&hold);
        close(directory);
        directory = next;
    }
    return directory;
}

int beneath_open(struct holds *holds, int root, const char *path)
{
    if (path[0] == '\0')
        return node_open_path(root, "");
    int fd = resolve(holds, root, path);
    if (fd == -EACCES && holds_are_needed_for_access(holds))
        return resolve_with_holds(holds, root, path);
    return fd;
}
