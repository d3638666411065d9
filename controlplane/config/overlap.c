#include "controlplane/config/overlap.h"

#include "controlplane/base/error.h"
#include "controlplane/config/buckets.h"
#include "controlplane/volume/disk/image.h"

/* The paths that a store takes on this machine. */
static GStrv paths_of(const struct store_config *store)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();

    if (store_is_volume(store->location)) {
        const char *image = store_volume_path(store->location);
        g_autofree char *records = g_strconcat(image, IMAGE_RECORDS_SUFFIX, NULL);

        g_strv_builder_add_many(paths, image, records, NULL);
    } else if (!store_is_bucket(store->location)) {
        g_strv_builder_add(paths, store->location);
    }
    return g_strv_builder_end(paths);
}

bool config_store_overlaps(const struct places *places, const struct store_config *store,
                           const char *path)
{
    g_auto(GStrv) paths = paths_of(store);

    for (GStrv own = paths; *own; own++)
        if (places_overlap(places, *own, path))
            return true;
    return false;
}

bool config_check_apart_from_home(const struct store_config *store, const char *home,
                                  GError **error)
{
    if (store_is_bucket(store->location))
        return true;

    g_autoptr(owned_places) places = places_read();
    g_auto(GStrv) paths = paths_of(store);
    if (places_hold(places, paths[0], home))
        return error_set(
            error,
            "the home %s, which holds this site's secret key, would be inside store %s "
            "at %s; choose another location, or move the home",
            home, store->name, store->location);
    if (config_store_overlaps(places, store, home))
        return error_set(error,
                         "store %s at %s would be inside the home %s; choose another location",
                         store->name, store->location, home);
    return true;
}

static bool stores_overlap(const struct places *places, const struct store_config *one,
                           const struct store_config *other)
{
    g_auto(GStrv) paths = paths_of(other);

    for (GStrv path = paths; *path; path++)
        if (config_store_overlaps(places, one, *path))
            return true;
    return config_buckets_overlap(one, other);
}

static const char *remedy_for(const struct store_config *store, const struct store_config *other)
{
    if (store_is_volume(store->location) || store_is_volume(other->location))
        return "choose another place, as an image and its records, PATH.spate, must lie apart from "
               "every other store";
    if (store_is_bucket(store->location))
        return "choose a folder apart from it, or give a task on that store a --prefix";
    return "choose a directory apart from it, or give a task on that store a --prefix";
}

bool config_check_apart_from_stores(const struct store_config *store, const struct config *config,
                                    GError **error)
{
    g_autoptr(owned_places) places = places_read();

    for (guint i = 0; i < config->stores->len; i++) {
        const struct store_config *other = config->stores->pdata[i];
        if (other->id != store->id && stores_overlap(places, store, other))
            return error_set(error, "%s overlaps store %s at %s; %s", store->location, other->name,
                             other->location, remedy_for(store, other));
    }
    return true;
}
