#include "controlplane/config/place.h"

#include "controlplane/base/error.h"
#include "controlplane/base/mount_table.h"
#include "controlplane/base/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct places {
    GPtrArray *mounts;
};

char *place_resolve(const char *path, GError **error)
{
    g_autofree char *existing = g_strdup(path);
    g_autofree char *resolved = NULL;

    while (!(resolved = realpath(*existing ? existing : "/", NULL))) {
        int cause = errno;
        char *slash = strrchr(existing, '/');

        /* Where a broken link or `missing/..` leads is known only once it has been created. */
        if (cause != ENOENT || !slash || g_file_test(existing, G_FILE_TEST_IS_SYMLINK) ||
            strcmp(slash, "/..") == 0) {
            error_set(error, "cannot use %s: %s; check the path", path, g_strerror(cause));
            return NULL;
        }
        *slash = '\0';
    }

    g_autofree char *missing = path_tidy(path + strlen(existing));
    return g_build_filename(resolved, missing, NULL);
}

struct places *places_parse(const char *mountinfo)
{
    struct places *places = g_new(struct places, 1);

    places->mounts = mount_table_parse(mountinfo);
    return places;
}

/* Without the table, paths are still compared. */
struct places *places_read(void)
{
    g_autofree char *mountinfo = mount_table_read();

    return places_parse(mountinfo);
}

void places_free(struct places *places)
{
    if (!places)
        return;
    g_ptr_array_unref(places->mounts);
    g_free(places);
}

static const struct mount *mount_of(const struct places *places, const char *path)
{
    const struct mount *nearest = NULL;

    for (guint i = 0; i < places->mounts->len; i++) {
        const struct mount *mount = places->mounts->pdata[i];
        if (path_beneath(path, mount->point) &&
            (!nearest || strlen(mount->point) >= strlen(nearest->point)))
            nearest = mount;
    }
    return nearest;
}

/* Adds `path`, and each other that a mount gives to the same place. */
static void add_aliases(const struct places *places, const char *path, GPtrArray *ways)
{
    const struct mount *own = mount_of(places, path);

    g_ptr_array_add(ways, g_strdup(path));
    if (!own)
        return;

    g_autofree char *within = g_build_filename(own->root, path_beneath(path, own->point), NULL);
    for (guint i = 0; i < places->mounts->len; i++) {
        const struct mount *mount = places->mounts->pdata[i];
        const char *rest = path_beneath(within, mount->root);
        if (mount == own || !rest || strcmp(mount->device, own->device) != 0)
            continue;

        g_autofree char *alias = g_build_filename(mount->point, rest, NULL);
        if (mount_of(places, alias) == mount)
            g_ptr_array_add(ways, g_steal_pointer(&alias));
    }
}

GPtrArray *places_ways_into(const struct places *places, const char *path)
{
    GPtrArray *ways = g_ptr_array_new_with_free_func(g_free);

    add_aliases(places, path, ways);
    for (guint i = 0; i < places->mounts->len; i++) {
        const struct mount *mount = places->mounts->pdata[i];
        if (path_beneath(mount->point, path))
            add_aliases(places, mount->point, ways);
    }
    return ways;
}

static bool is_any_beneath(const GPtrArray *ways, const char *outer)
{
    for (guint i = 0; i < ways->len; i++)
        if (path_beneath(ways->pdata[i], outer))
            return true;
    return false;
}

bool places_hold(const struct places *places, const char *outer, const char *inner)
{
    g_autoptr(GPtrArray) ways = g_ptr_array_new_with_free_func(g_free);

    add_aliases(places, inner, ways);
    return is_any_beneath(ways, outer);
}

bool places_overlap(const struct places *places, const char *one, const char *other)
{
    g_autoptr(GPtrArray) into_one = places_ways_into(places, one);
    g_autoptr(GPtrArray) into_other = places_ways_into(places, other);

    return is_any_beneath(into_one, other) || is_any_beneath(into_other, one);
}
