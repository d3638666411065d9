#include "controlplane/config/images.h"

#include "controlplane/base/error.h"
#include "controlplane/config/place.h"
#include "controlplane/volume/disk/image.h"

#include <sys/stat.h>

/* A name such as /dev/disk/by-id/X lasts, but the /dev/sdb that it leads to may change at boot. */
static char *resolve_device(const char *path, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *resolved = place_resolve(directory, error);

    return resolved ? g_build_filename(resolved, name, NULL) : NULL;
}

char *config_resolve_volume(const char *location, GError **error)
{
    const char *path = store_volume_path(location);
    struct stat found;

    if (g_str_has_suffix(path, "/")) {
        error_set(error, "%.300s names a directory; give a raw image or a block device", path);
        return NULL;
    }

    bool is_device = stat(path, &found) == 0 && S_ISBLK(found.st_mode);
    g_autofree char *resolved =
        is_device ? resolve_device(path, error) : place_resolve(path, error);
    return resolved ? g_strconcat(STORE_VOLUME_PREFIX, resolved, NULL) : NULL;
}

static bool is_same_image(const struct stat *one, const char *location)
{
    struct stat other;

    if (!store_is_volume(location) || stat(store_volume_path(location), &other) != 0)
        return false;
    if (S_ISBLK(one->st_mode) && S_ISBLK(other.st_mode))
        return one->st_rdev == other.st_rdev;
    return one->st_dev == other.st_dev && one->st_ino == other.st_ino;
}

static bool check_unshared(const struct store_config *store, const struct config *config,
                           GError **error)
{
    struct stat own;

    if (stat(store_volume_path(store->location), &own) != 0)
        return true;
    for (guint i = 0; i < config->stores->len; i++) {
        const struct store_config *other = config->stores->pdata[i];

        if (other->id != store->id && is_same_image(&own, other->location))
            return error_set(error,
                             "%s is another name of store %s at %s; each copy needs an image or a "
                             "device of its own",
                             store->location, other->name, other->location);
    }
    return true;
}

char *config_prepare_volume(const struct store_config *store, const struct location_visit *visit,
                            bool only_look, GError **error)
{
    struct image_place place = {.path = store_volume_path(store->location), .home = visit->home};
    struct image_wish wish = {
        .size = store->size,
        .replica = config_is_replica(store),
        .overwrite = store->overwrite,
        .reset = visit->reset,
        .only_look = only_look,
    };

    return check_unshared(store, visit->future, error) ? image_prepare(place, wish, error) : NULL;
}
