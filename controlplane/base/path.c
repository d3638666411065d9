#include "controlplane/base/path.h"

#include <string.h>

char *path_tidy(const char *path)
{
    GString *tidy = g_string_new(NULL);

    while (*path) {
        size_t length = strcspn(path, "/");

        if (length > 1 || (length == 1 && *path != '.')) {
            if (tidy->len > 0)
                g_string_append_c(tidy, '/');
            g_string_append_len(tidy, path, (gssize)length);
        }
        path += length + strspn(path + length, "/");
    }
    return g_string_free(tidy, FALSE);
}

bool path_climbs(const char *path)
{
    g_autofree char *enclosed = g_strconcat("/", path, "/", NULL);

    return strstr(enclosed, "/../") != NULL;
}

const char *path_beneath(const char *path, const char *directory)
{
    size_t length = strlen(directory);

    if (strncmp(path, directory, length) != 0)
        return NULL;
    if (length == 0 || directory[length - 1] == '/' || path[length] == '\0')
        return path + length;
    return path[length] == '/' ? path + length + 1 : NULL;
}
