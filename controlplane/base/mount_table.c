#include "controlplane/base/mount_table.h"

#include <string.h>

enum field {
    ID,
    DEVICE = 2,
    ROOT,
    POINT,
    REST
};

static const char BEFORE_TYPE[] = " - ";

char *mount_table_read(void)
{
    char *text = NULL;

    return g_file_get_contents(MOUNT_TABLE, &text, NULL, NULL) ? text : g_strdup("");
}

static void free_mount(void *data)
{
    struct mount *mount = data;

    g_free(mount->id);
    g_free(mount->device);
    g_free(mount->root);
    g_free(mount->point);
    g_free(mount->type);
    g_free(mount);
}

static char *type_in(const char *rest)
{
    const char *type = rest ? strstr(rest, BEFORE_TYPE) : NULL;

    if (!type)
        return NULL;
    type += strlen(BEFORE_TYPE);
    return g_strndup(type, strcspn(type, " "));
}

GPtrArray *mount_table_parse(const char *text)
{
    GPtrArray *mounts = g_ptr_array_new_with_free_func(free_mount);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (GStrv line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, " ", REST + 1);
        if (g_strv_length(fields) <= POINT)
            continue;

        struct mount *mount = g_new(struct mount, 1);
        *mount = (struct mount){g_strdup(fields[ID]), g_strdup(fields[DEVICE]),
                                g_strcompress(fields[ROOT]), g_strcompress(fields[POINT]),
                                type_in(fields[REST])};
        g_ptr_array_add(mounts, mount);
    }
    return mounts;
}
