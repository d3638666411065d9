/* Decides whether an image may become a store, and whether records that it has still hold. */
#include "controlplane/volume/disk/image.h"

#include "controlplane/base/error.h"
#include "controlplane/base/file_io.h"
#include "controlplane/volume/disk/sidecar.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    GLANCE =
        16 * 1024 * 1024 /* how far to search where certainty is not needed, or not to be had */
};

static bool check_directory(const char *path, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(path);

    if (faccessat(AT_FDCWD, directory, R_OK | W_OK | X_OK, AT_EACCESS) == 0)
        return true;
    return error_set(error,
                     "cannot create %s: %s; the directory %s must exist, and the daemon's user "
                     "must be able to write to it",
                     path, g_strerror(errno), directory);
}

static bool check_medium(const struct medium *medium, struct image_wish wish, GError **error)
{
    if (wish.size != 0 && wish.size != medium->size)
        return error_set(error,
                         "%s has a size of %" PRIu64 " bytes, not %" PRIu64
                         ": leave out --size to take it as it is",
                         medium->path, medium->size, wish.size);
    return medium_check_size(medium->path, medium->size, error);
}

static bool check_raw(const struct medium *medium, GError **error)
{
    const char *format = medium_format(medium);

    return !format || error_set(error,
                                "%s is a %s image, not a raw one: convert it with "
                                "`qemu-img convert -O raw`",
                                medium->path, format);
}

static bool check_blank(const struct medium *medium, bool has_records, GError **error)
{
    bool is_too_large = medium->device && medium->size > MEDIUM_SEARCH_MAX;
    enum medium_content content = medium_content(medium, is_too_large ? GLANCE : MEDIUM_SEARCH_MAX);

    if (content == MEDIUM_UNKNOWN)
        return error_set(error,
                         "%s may not be blank: more than %u GiB would have to be read to tell; "
                         "add it with --overwrite if nothing on it is needed",
                         medium->path, (unsigned)(MEDIUM_SEARCH_MAX >> 30));
    return content == MEDIUM_BLANK ||
           error_set(error, "%s is not blank%s: add it with --overwrite to replace what it holds",
                     medium->path, has_records ? ", and has changed since it was last a copy" : "");
}

/*
 * A replica is overwritten, so it must hold nothing but what was replicated to it. A source is
 * believed, so it must be the very image that its replicas followed: a duplicate would be a second
 * primary of the same epoch, and a blank one would wipe them.
 */
static bool records_hold(const struct sidecar *sidecar, const struct medium *medium, bool replica)
{
    if (sidecar->state_length == 0)
        return false;
    switch (look_compare(&sidecar->look, medium)) {
    case LOOK_SAME:
        return true;
    case LOOK_TOUCHED:
        return !sidecar_outlived_data(sidecar, medium);
    case LOOK_COPIED:
        return replica && !sidecar_outlived_data(sidecar, medium);
    case LOOK_EDITED:
        return !replica && !sidecar_outlived_data(sidecar, medium);
    default:
        return false;
    }
}

/* New records do not tell that a sync of it has failed. */
static int sync_medium(const struct medium *medium, struct image_wish wish, bool has_records)
{
    if (wish.replica || wish.reset || wish.overwrite || has_records)
        return file_forget_cache(medium->fd);
    return fsync(medium->fd) == 0 ? 0 : -errno;
}

static char *begin_records(const struct medium *medium, struct image_wish wish, bool has_records,
                           GError **error)
{
    bool must_be_blank = wish.replica && !wish.overwrite;
    int cause = wish.only_look ? 0 : sync_medium(medium, wish, has_records);

    if ((must_be_blank && !check_blank(medium, has_records, error)) ||
        !check_directory(medium->records_path, error))
        return NULL;
    if (wish.only_look)
        return g_strdup("");

    bool had_data = !must_be_blank && medium_content(medium, GLANCE) != MEDIUM_BLANK;
    struct sidecar *sidecar = cause == 0 ? sidecar_create(medium, had_data, &cause) : NULL;

    if (!sidecar) {
        error_set(error, "cannot create the records %s: %s", medium->records_path,
                  g_strerror(-cause));
        return NULL;
    }

    char *identity = g_strdup(sidecar->identity);

    sidecar_close(sidecar);
    return identity;
}

static char *prepare_medium(const struct medium *medium, struct image_wish wish, GError **error)
{
    int cause = -ENOENT;
    struct sidecar *sidecar = wish.overwrite ? NULL : sidecar_open(medium, &cause);
    bool has_records = sidecar && sidecar->state_length > 0;
    bool holds = sidecar && records_hold(sidecar, medium, wish.replica);
    g_autofree char *identity = holds ? g_strdup(sidecar->identity) : NULL;

    g_clear_pointer(&sidecar, sidecar_close);
    if (identity)
        return check_medium(medium, wish, error) ? g_steal_pointer(&identity) : NULL;
    if (cause != 0 && cause != -ENOENT && !(cause == -EUCLEAN && wish.reset)) {
        sidecar_explain(medium, cause, "remove that file to take the image as new", error);
        return NULL;
    }
    if (!wish.replica && !check_raw(medium, error))
        return NULL;
    return check_medium(medium, wish, error) ? begin_records(medium, wish, has_records, error)
                                             : NULL;
}

static bool check_creation(const char *path, uint64_t size, GError **error)
{
    if (g_str_has_prefix(path, "/dev/") && !g_str_has_prefix(path, "/dev/shm/"))
        return error_set(error, "there is no device %s: check its name", path);
    if (size == 0)
        return error_set(error, "%s does not exist: give --size to create it", path);
    return check_directory(path, error);
}

char *image_prepare(struct image_place place, struct image_wish wish, GError **error)
{
    if (wish.size != 0 && !medium_check_size(place.path, wish.size, error))
        return NULL;

    bool is_missing = access(place.path, F_OK) != 0 && errno == ENOENT;

    if (is_missing && !check_creation(place.path, wish.size, error))
        return NULL;
    if (is_missing && wish.only_look)
        return g_strdup("");

    struct medium *medium =
        is_missing ? medium_create(place, wish.size, error) : medium_open(place, error);

    if (!medium)
        return NULL;

    char *identity = prepare_medium(medium, wish, error);

    if (!identity && is_missing)
        unlink(place.path);
    medium_close(medium);
    return identity;
}
