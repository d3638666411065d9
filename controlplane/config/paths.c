#include "controlplane/config/paths.h"

#include "controlplane/base/error.h"
#include "controlplane/base/path.h"
#include "controlplane/base/text.h"
#include "controlplane/config/overlap.h"
#include "controlplane/store/item.h"
#include "controlplane/store/key.h"

#include <string.h>

static bool check_length(const char *key, GError **error)
{
    return strlen(key) <= KEY_MAX || error_set(error, "a key may have at most %d bytes", KEY_MAX);
}

static bool check_key(const struct store_config *store, const char *path, const char *key,
                      GError **error)
{
    g_autofree char *shown = text_escape(path);

    if (!key)
        return error_set(error,
                         "%.300s is not inside store %s at %s; give a path from the store's root",
                         shown, store->name, store->location);
    if (path_climbs(key))
        return error_set(error, "\"%.300s\" has .. in it; write it from the store's root", shown);
    if (!check_length(key, error))
        return false;
    if (path_beneath(key, KEY_RESERVED))
        return error_set(error, "\"%.300s\" is not a key: " KEY_RESERVED " holds Spate's own files",
                         shown);
    return true;
}

/* An object's name is taken as it is written. */
static char *bucket_key_of_path(const struct store_config *store, const char *path, GError **error)
{
    const char *beneath = path_beneath(path, store->location);
    const char *key = beneath ? beneath : path;

    return check_length(key, error) ? g_strdup(key) : NULL;
}

char *config_key_of(const struct store_config *store, const char *path, GError **error)
{
    if (store_is_bucket(store->location))
        return bucket_key_of_path(store, path, error);

    g_autofree char *tidy = path_tidy(path);
    const char *key = path[0] == '/' ? path_beneath(tidy, store->location + 1) : tidy;

    return check_key(store, path, key, error) ? g_strdup(key) : NULL;
}

static bool check_apart(const char *path, const char *home, const GPtrArray *stores, GError **error)
{
    g_autoptr(owned_places) places = places_read();

    if (places_overlap(places, home, path))
        return error_set(error, "%s overlaps the home %s; choose a new directory apart from it",
                         path, home);
    for (guint i = 0; i < stores->len; i++) {
        const struct store_config *store = stores->pdata[i];

        if (config_store_overlaps(places, store, path))
            return error_set(error,
                             "%s overlaps store %s at %s; choose a new directory apart from it",
                             path, store->name, store->location);
    }
    return true;
}

char *config_place_apart(const char *path, const char *home, const GPtrArray *stores,
                         GError **error)
{
    if (path[0] != '/' || strlen(path) > CONFIG_PATH_MAX) {
        error_set(error, "\"%.300s\" must be an absolute path of at most %d bytes", path,
                  CONFIG_PATH_MAX);
        return NULL;
    }

    g_autofree char *resolved = place_resolve(path, error);
    return resolved && check_apart(resolved, home, stores, error) ? g_steal_pointer(&resolved)
                                                                  : NULL;
}
