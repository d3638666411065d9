#include "controlplane/rpc/listener.h"

#include "controlplane/base/control.h"
#include "controlplane/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

struct listener {
    int directory;
    char *name;
    int fd;
    bool is_bound;
    struct stat bound;
    struct event *knocked;
    struct event *resume_accepting;
    void (*accepted)(void *context, int fd);
    void *context;
};

/* One for each turn of the loop, so that a flood of them holds up nothing else. */
static void on_knock(evutil_socket_t listening, short events, void *context)
{
    const struct listener *listener = context;
    int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)events;
    if (fd >= 0) {
        listener->accepted(listener->context, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors, the socket would stay readable, and the loop would spin. */
        event_del(listener->knocked);
        evtimer_add(listener->resume_accepting, &(struct timeval){.tv_usec = 100000});
    }
}

static void resume_accepting(evutil_socket_t unused, short events, void *knocked)
{
    (void)unused;
    (void)events;
    event_add(knocked, NULL);
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool fail_with_errno(GError **error)
{
    return error_set(error, "%s", g_strerror(errno));
}

static bool check_is_stale(const struct sockaddr_un *address, GError **error)
{
    int probe = new_socket();

    if (probe < 0)
        return fail_with_errno(error);

    int result = connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 ? 0 : errno;
    close(probe);
    if (result == 0 || result == EAGAIN || result == EPROTOTYPE)
        return error_set(error, "another program listens there; stop it, or choose another path");
    return result == ECONNREFUSED || error_set(error, "%s", g_strerror(result));
}

static bool make_way(const struct listener *listener, const struct sockaddr_un *address,
                     GError **error)
{
    struct stat found;

    if (fstatat(listener->directory, listener->name, &found, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || fail_with_errno(error);
    if (!S_ISSOCK(found.st_mode))
        return error_set(error, "it is not a socket; move it away, or choose another path");
    return check_is_stale(address, error) &&
           (unlinkat(listener->directory, listener->name, 0) == 0 || fail_with_errno(error));
}

/* The file is made with the socket's own mode less the umask, so it is never wider than `mode`. */
static bool bind_with_mode(struct listener *listener, const struct sockaddr_un *address,
                           mode_t mode)
{
    listener->fd = new_socket();
    listener->is_bound =
        listener->fd >= 0 && fchmod(listener->fd, mode) == 0 &&
        bind(listener->fd, (const struct sockaddr *)address, sizeof *address) == 0 &&
        fstatat(listener->directory, listener->name, &listener->bound, AT_SYMLINK_NOFOLLOW) == 0;
    return listener->is_bound &&
           ((listener->bound.st_mode & ALLPERMS) == mode ||
            fchmodat(listener->directory, listener->name, mode, AT_SYMLINK_NOFOLLOW) == 0);
}

static bool start(struct listener *listener, struct event_base *base, const char *directory,
                  mode_t mode, GError **error)
{
    struct sockaddr_un address;

    listener->directory = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (listener->directory < 0)
        return fail_with_errno(error);
    if (!socket_address(directory, listener->directory, listener->name, &address))
        return error_set(error, "the name is too long for a socket; keep it within 80 bytes");
    if (!make_way(listener, &address, error))
        return false;
    if (!bind_with_mode(listener, &address, mode))
        return fail_with_errno(error);
    if (listen(listener->fd, SOMAXCONN) != 0)
        return fail_with_errno(error);
    listener->knocked = event_new(base, listener->fd, EV_READ | EV_PERSIST, on_knock, listener);
    listener->resume_accepting = evtimer_new(base, resume_accepting, listener->knocked);
    event_add(listener->knocked, NULL);
    return true;
}

struct listener *listener_open(struct event_base *base, const char *path, mode_t mode,
                               void (*accepted)(void *context, int fd), void *context,
                               GError **error)
{
    struct listener *listener = g_new(struct listener, 1);
    char *directory = g_path_get_dirname(path);

    *listener = (struct listener){
        .name = g_path_get_basename(path), .fd = -1, .accepted = accepted, .context = context};
    bool has_started = start(listener, base, directory, mode, error);
    g_free(directory);
    if (has_started)
        return listener;
    g_prefix_error(error, "cannot listen on %s: ", path);
    listener_close(listener);
    return NULL;
}

bool listener_open_to_group(const struct listener *listener, gid_t group, GError **error)
{
    return (fchownat(listener->directory, listener->name, (uid_t)-1, group, AT_SYMLINK_NOFOLLOW) ==
                0 &&
            fchmodat(listener->directory, listener->name, 0660, AT_SYMLINK_NOFOLLOW) == 0) ||
           fail_with_errno(error);
}

static bool is_in_place(const struct listener *listener)
{
    struct stat found;

    return listener->is_bound &&
           fstatat(listener->directory, listener->name, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
           found.st_dev == listener->bound.st_dev && found.st_ino == listener->bound.st_ino;
}

void listener_close(struct listener *listener)
{
    if (is_in_place(listener))
        unlinkat(listener->directory, listener->name, 0);
    if (listener->knocked) {
        event_free(listener->resume_accepting);
        event_free(listener->knocked);
    }
    if (listener->fd >= 0)
        close(listener->fd);
    if (listener->directory >= 0)
        close(listener->directory);
    g_free(listener->name);
    g_free(listener);
}
