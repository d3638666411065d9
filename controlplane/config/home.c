#include "controlplane/config/home.h"

#include "controlplane/base/error.h"
#include "controlplane/base/file_io.h"
#include "controlplane/config/place.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Syncs the parent of each new directory, or a power cut could take the key with the home. */
static int make_durably(const char *path)
{
    g_autofree char *partial = g_strconcat(path, "/", NULL);

    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0700) == 0) {
            int result = file_try_to_sync_name(partial);

            if (result < 0) {
                rmdir(partial);
                return result;
            }
        } else if (errno != EEXIST) {
            return -errno;
        }
        *slash = '/';
    }
    return 0;
}

/* Closing /srv or a user's own directory to all others, for a slip in --home, would do harm. */
static bool serves_others(const char *path, const struct stat *status)
{
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    bool has_folders = false;

    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        g_autofree char *child = g_build_filename(path, name, NULL);

        if (strcmp(name, "site.key") == 0)
            return false;
        has_folders |= strcmp(name, "lost+found") != 0 && g_file_test(child, G_FILE_TEST_IS_DIR);
    }
    return has_folders || (status->st_mode & S_ISVTX);
}

static bool make_private(const struct home *home, GError **error)
{
    struct stat status;

    if (fstat(home->fd, &status) != 0)
        return error_set(error, "cannot look at the home %s: %s", home->path, g_strerror(errno));
    if (status.st_uid != geteuid())
        return error_set(error,
                         "the home %s belongs to another user; run spated as its owner, "
                         "or give another --home",
                         home->path);
    if ((status.st_mode & 0077) == 0)
        return true;
    if (serves_others(home->path, &status))
        return error_set(error,
                         "the home must be private, but %s is open to other users and has other "
                         "uses; give a new directory as --home",
                         home->path);
    if (fchmod(home->fd, 0700) != 0)
        return error_set(error, "cannot make the home %s private: %s; give another --home",
                         home->path, g_strerror(errno));
    return true;
}

static bool take(struct home *home, GError **error)
{
    int result = make_durably(home->path);

    if (result == 0)
        home->fd = open(home->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (home->fd < 0)
        return error_set(error, "cannot use %s as the home: %s; give another --home", home->path,
                         g_strerror(result != 0 ? -result : errno));
    if (flock(home->fd, LOCK_EX | LOCK_NB) == 0)
        return make_private(home, error);
    if (errno == EWOULDBLOCK)
        return error_set(error,
                         "another spated is already running in the home %s; stop it, "
                         "or give another --home",
                         home->path);
    return error_set(error, "cannot lock the home %s: %s", home->path, g_strerror(errno));
}

struct home *home_open(const char *path, GError **error)
{
    struct home *home = g_new(struct home, 1);
    g_autofree char *working = g_get_current_dir();
    g_autofree char *absolute = g_build_filename(path[0] == '/' ? "/" : working, path, NULL);

    home->fd = -1;
    home->path = place_resolve(absolute, error);
    if (home->path && take(home, error))
        return home;
    home_close(home);
    return NULL;
}

void home_close(struct home *home)
{
    if (!home)
        return;
    if (home->fd >= 0)
        close(home->fd);
    g_free(home->path);
    g_free(home);
}

bool home_has(const struct home *home, const char *name)
{
    return faccessat(home->fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}
