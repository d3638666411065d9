#include "controlplane/config/place.h"

#include "controlplane/base/error.h"
#include "controlplane/base/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A tree within one file system, and the path by which it is reached. */
struct mount {
    char *device;
    char *root;
    char *point;
};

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

static void free_mount(void *data)
{
    struct mount *mount = data;

    g_free(mount->device);
    g_free(mount->root);
    g_free(mount->point);
    g_free(mount);
}

struct places *places_parse(const char *mountinfo)
{
    enum {
        DEVICE = 2,
        ROOT,
        POINT,
        REST
    };
    struct places *places = g_new0(struct places, 1);
    g_auto(GStrv) lines = g_strsplit(mountinfo, "\n", -1);

    places->mounts = g_ptr_array_new_with_free_func(free_mount);
    for (GStrv line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, " ", REST + 1);
        if (g_strv_length(fields) <= POINT)
            continue;

        struct mount *mount = g_new(struct mount, 1);
        mount->device = g_strdup(fields[DEVICE]);
        mount->root = g_strcompress(fields[ROOT]);
        mount->point = g_strcompress(fields[POINT]);
        g_ptr_array_add(places->mounts, mount);
    }
    return places;
}

struct places *places_read(void)
{
    g_autofree char *mountinfo = NULL;

    /* Without the table, paths are still compared. */
    g_file_get_contents("/proc/self/mountinfo", &mountinfo, NULL, NULL);
    return places_parse(mountinfo ? mountinfo : "");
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

bool places_hold(const struct places *places, const char *outer, const char *inner)
{
    const struct mount *own = mount_of(places, inner);

    if (path_beneath(inner, outer))
        return true;
    if (!own)
        return false;

    g_autofree char *within = g_build_filename(own->root, path_beneath(inner, own->point), NULL);
    for (guint i = 0; i < places->mounts->len; i++) {
        const struct mount *mount = places->mounts->pdata[i];
        const char *rest = path_beneath(within, mount->root);
        if (!rest || strcmp(mount->device, own->device) != 0)
            continue;

        g_autofree char *alias = g_build_filename(mount->point, rest, NULL);
        if (path_beneath(alias, outer) && mount_of(places, alias) == mount)
            return true;
    }
    return false;
}

/* Does `outer` hold `inner`, or anything that is mounted beneath it? */
static bool holds_part(const struct places *places, const char *outer, const char *inner)
{
    for (guint i = 0; i < places->mounts->len; i++) {
        const struct mount *mount = places->mounts->pdata[i];
        if (path_beneath(mount->point, inner) && places_hold(places, outer, mount->point))
            return true;
    }
    return places_hold(places, outer, inner);
}

bool places_overlap(const struct places *places, const char *one, const char *other)
{
    return holds_part(places, one, other) || holds_part(places, other, one);
}
