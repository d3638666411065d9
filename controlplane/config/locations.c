#include "controlplane/config/locations.h"

#include "controlplane/base/error.h"
#include "controlplane/config/images.h"
#include "controlplane/config/place.h"
#include "controlplane/store/key.h"
#include "controlplane/store/mark.h"
#include "controlplane/store/s3/location.h"
#include "controlplane/store/sample.h"
#include "controlplane/volume/disk/image.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

char *location_resolve(const char *location, GError **error)
{
    if (store_is_volume(location))
        return config_resolve_volume(location, error);
    return store_is_bucket(location) ? location_canonical(location)
                                     : place_resolve(location, error);
}

static struct store_options options_of(const struct store_config *store,
                                       const struct location_visit *visit)
{
    struct store_options options = config_store_options(store);

    options.identity = NULL;
    options.cancelled = visit->cancelled;
    return options;
}

bool location_ready(const struct store_config *store, const struct location_visit *visit,
                    char **location, char **identity, GError **error)
{
    struct store_options options = options_of(store, visit);

    if (!store_is_volume(store->location))
        return store_identify(&options, location, identity, error);
    *location = g_strdup(store->location);
    *identity = config_prepare_volume(store, visit, false, error);
    return *identity != NULL;
}

static bool is_missing(const char *path)
{
    struct stat found;

    return lstat(path, &found) != 0 && errno == ENOENT;
}

/* A root that is the daemon's own is opened up for as long as it takes. */
static bool check_replica_directory(const char *location, GError **error)
{
    g_autofree char *nearest = g_strdup(location);
    struct stat found;

    while (is_missing(nearest)) {
        g_autofree char *child = nearest;

        nearest = g_path_get_dirname(child);
    }
    if (stat(nearest, &found) == 0 && !S_ISDIR(found.st_mode))
        return error_set(error, "%s is not a directory", nearest);
    if (faccessat(AT_FDCWD, nearest, W_OK | X_OK, AT_EACCESS) == 0 ||
        (errno == EACCES && strcmp(nearest, location) == 0 && found.st_uid == geteuid()))
        return true;
    return error_set(error, "cannot write in %s: %s; give it to the daemon's user", nearest,
                     g_strerror(errno));
}

bool location_check(const struct store_config *store, const struct location_visit *visit,
                    GError **error)
{
    struct store_options options = options_of(store, visit);
    g_autofree char *location = NULL;
    g_autofree char *identity = NULL;

    if (store_is_volume(store->location)) {
        identity = config_prepare_volume(store, visit, true, error);
        return identity != NULL;
    }
    if (options.accepting && !store_is_bucket(store->location))
        return check_replica_directory(store->location, error);
    options.only_look = true;
    return store_identify(&options, &location, &identity, error);
}

static void add_if_missing(GPtrArray *paths, const char *start, const char *end)
{
    gint first = (gint)paths->len;
    char *path = g_strconcat(start, end, NULL);

    for (; is_missing(path); path = g_path_get_dirname(path))
        g_ptr_array_insert(paths, first, path);
    g_free(path);
}

void location_list_missing(const struct store_config *store, GPtrArray *paths)
{
    if (store_is_volume(store->location)) {
        add_if_missing(paths, store_volume_path(store->location), "");
        add_if_missing(paths, store_volume_path(store->location), IMAGE_RECORDS_SUFFIX);
    } else if (store->accept[0] && !store_is_bucket(store->location)) {
        add_if_missing(paths, store->location, "/" KEY_RESERVED "/" MARK_STAGING);
        add_if_missing(paths, store->location, "/" KEY_RESERVED "/" MARK_FILE);
    }
}

bool location_try_way(struct store *opened, const struct sample *sample, GError **error)
{
    uint64_t free_bytes;

    return opened->calls->check(opened, &free_bytes, error) && sample_check(sample, opened, error);
}
