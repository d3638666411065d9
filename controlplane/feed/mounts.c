#include "controlplane/feed/mounts.h"

#include "controlplane/base/path.h"
#include "controlplane/base/text.h"

#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

/* Only this kernel changes these, and only by calls that it reports. Any other type is doubted. */
static const char *const TRANSPARENT_TYPES[] = {
    "bcachefs", "btrfs", "erofs", "exfat",  "ext2",  "ext3",    "ext4",  "f2fs",     "hfsplus",
    "iso9660",  "jfs",   "msdos", "nilfs2", "ntfs3", "overlay", "ramfs", "reiserfs", "rootfs",
    "squashfs", "tmpfs", "ubifs", "udf",    "vfat",  "xfs",     "zfs",   NULL,
};

/* Keeps the mounts at, above or inside the tree. */
static void drop_unrelated(GPtrArray *mounts, const char *location)
{
    for (guint i = mounts->len; i-- > 0;) {
        const struct mount *mount = mounts->pdata[i];

        if (!mount->type ||
            (!path_beneath(mount->point, location) && !path_beneath(location, mount->point)))
            g_ptr_array_remove_index(mounts, i);
    }
}

static char *summarize(const GPtrArray *mounts)
{
    GString *summary = g_string_new(NULL);

    for (guint i = 0; i < mounts->len; i++) {
        const struct mount *mount = mounts->pdata[i];

        g_string_append_printf(summary, "%s %s %s %s\n", mount->id, mount->device, mount->root,
                               mount->point);
    }
    return g_string_free(summary, FALSE);
}

/* Drops the mounts above the tree but the nearest, which is narrowed to the tree. */
static void narrow(GPtrArray *mounts, const char *location)
{
    size_t nearest = 0;

    for (guint i = 0; i < mounts->len; i++) {
        const struct mount *mount = mounts->pdata[i];
        if (path_beneath(location, mount->point))
            nearest = MAX(nearest, strlen(mount->point));
    }
    for (guint i = mounts->len; i-- > 0;) {
        struct mount *mount = mounts->pdata[i];
        const char *rest = path_beneath(location, mount->point);

        if (rest && strlen(mount->point) < nearest) {
            g_ptr_array_remove_index(mounts, i);
        } else if (rest) {
            g_autofree char *root = mount->root;
            mount->root = g_build_filename(root, rest, NULL);
            g_free(mount->point);
            mount->point = g_strdup(location);
        }
    }
}

static bool is_reached_twice(const GPtrArray *mounts, const struct mount *mount)
{
    for (guint i = 0; i < mounts->len; i++) {
        const struct mount *other = mounts->pdata[i];
        if (strcmp(other->device, mount->device) == 0 && strcmp(other->point, mount->point) != 0 &&
            path_beneath(mount->root, other->root))
            return true;
    }
    return false;
}

static char *doubt(const GPtrArray *mounts, const struct mount *mount)
{
    g_autofree char *point = text_escape(mount->point);
    g_autofree char *type = text_escape(mount->type);
    struct stat state;

    /* The trigger of an automatic mount holds nothing; what it mounts has a line of its own. */
    if (strcmp(mount->type, "autofs") == 0)
        return NULL;
    if (!g_strv_contains(TRANSPARENT_TYPES, mount->type))
        return g_strdup_printf("%s is on %s, which can change without notice; set --scan to how "
                               "soon such changes must be found",
                               point, type);
    if (is_reached_twice(mounts, mount))
        return g_strdup_printf("%s is mounted from elsewhere in the store, and only scans follow "
                               "both paths; unmount it, or set --scan",
                               point);
    if (lstat(mount->point, &state) == 0 && !S_ISDIR(state.st_mode))
        return g_strdup_printf("%s is a mounted file, whose changes only scans find; mount its "
                               "directory instead, or set --scan",
                               point);
    return NULL;
}

struct tree_mounts tree_mounts_parse(const char *table, const char *location)
{
    g_autoptr(GPtrArray) mounts = mount_table_parse(table);
    char *reason = NULL;
    bool has_own = false;

    drop_unrelated(mounts, location);

    char *summary = summarize(mounts);
    narrow(mounts, location);
    for (guint i = 0; i < mounts->len && !reason; i++) {
        const struct mount *mount = mounts->pdata[i];

        has_own |= strcmp(mount->point, location) == 0;
        reason = doubt(mounts, mount);
    }
    if (!reason && !has_own)
        reason = g_strdup("the store's file system is not in " MOUNT_TABLE
                          ", so it may hide changes; mount /proc, or set --scan");
    return (struct tree_mounts){summary, reason};
}

struct tree_mounts tree_mounts_read(const char *location)
{
    g_autofree char *table = mount_table_read();

    return tree_mounts_parse(table, location);
}

void tree_mounts_clear(struct tree_mounts *mounts)
{
    g_free(g_steal_pointer(&mounts->summary));
    g_free(g_steal_pointer(&mounts->reason));
}
