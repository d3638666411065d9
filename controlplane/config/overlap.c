#include "controlplane/config/overlap.h"

#include "controlplane/base/error.h"
#include "controlplane/config/buckets.h"
#include "controlplane/store/s3/location.h"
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

/* It ends in a slash, and so begins all that lies in it. A bucket's begins with no slash. */
static char *folder_of(const char *location)
{
    if (!store_is_bucket(location))
        return g_strconcat(location, g_str_has_suffix(location, "/") ? "" : "/", NULL);

    g_autofree char *bucket = location_bucket(location);
    g_autofree char *prefix = location_prefix(location);
    return g_strconcat(bucket, "/", prefix, NULL);
}

struct survey {
    GHashTable *owners; /* of each folder, an array of stores */
    GHashTable *overlaps;
};

static void claim(struct survey *survey, struct store_config *store, const char *location)
{
    g_autofree char *folder = folder_of(location);
    GPtrArray *owners = g_hash_table_lookup(survey->owners, folder);

    if (!owners) {
        owners = g_ptr_array_new();
        g_hash_table_insert(survey->owners, g_steal_pointer(&folder), owners);
    }
    g_ptr_array_add(owners, store);
}

static void note_overlap(struct survey *survey, struct store_config *store,
                         struct store_config *other)
{
    if (!g_hash_table_contains(survey->overlaps, &store->id))
        g_hash_table_insert(survey->overlaps, &store->id, other);
}

/* Of two stores that overlap, one has a way that leads through a folder of the other. */
static void follow(struct survey *survey, struct store_config *store, const char *way)
{
    g_autofree char *folder = folder_of(way);

    for (char *slash; (slash = strrchr(folder, '/')); *slash = '\0') {
        slash[1] = '\0';

        const GPtrArray *owners = g_hash_table_lookup(survey->owners, folder);
        for (guint i = 0; owners && i < owners->len; i++) {
            struct store_config *other = owners->pdata[i];

            if (other == store || (store_is_bucket(way) && !config_buckets_overlap(store, other)))
                continue;
            note_overlap(survey, store, other);
            note_overlap(survey, other, store);
        }
    }
}

static void claim_all(struct survey *survey, struct store_config *store)
{
    g_auto(GStrv) paths = paths_of(store);

    if (store_is_bucket(store->location))
        claim(survey, store, store->location);
    for (GStrv path = paths; *path; path++)
        claim(survey, store, *path);
}

static void follow_all(struct survey *survey, struct store_config *store,
                       const struct places *places)
{
    g_auto(GStrv) paths = paths_of(store);

    if (store_is_bucket(store->location))
        follow(survey, store, store->location);
    for (GStrv path = paths; *path; path++) {
        g_autoptr(GPtrArray) ways = places_ways_into(places, *path);

        for (guint i = 0; i < ways->len; i++)
            follow(survey, store, ways->pdata[i]);
    }
}

GHashTable *config_find_overlaps(const struct config *config, const struct places *places)
{
    g_autoptr(GHashTable) owners =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    struct survey survey = {owners, g_hash_table_new(g_int64_hash, g_int64_equal)};

    for (guint i = 0; i < config->stores->len; i++)
        claim_all(&survey, config->stores->pdata[i]);
    for (guint i = 0; i < config->stores->len; i++)
        follow_all(&survey, config->stores->pdata[i], places);
    return survey.overlaps;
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

bool config_check_apart_from_stores(const struct store_config *store, GHashTable *overlaps,
                                    GError **error)
{
    const struct store_config *other = g_hash_table_lookup(overlaps, &store->id);

    return !other || error_set(error, "%s overlaps store %s at %s; %s", store->location,
                               other->name, other->location, remedy_for(store, other));
}
