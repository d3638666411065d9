#include "controlplane/store/key.h"

#include "controlplane/store/item.h"

#include <glib.h>
#include <string.h>

static bool part_is(const char *part, const char *name)
{
    size_t length = strlen(name);

    return strncmp(part, name, length) == 0 && (part[length] == '/' || part[length] == '\0');
}

bool key_is_valid(const char *key)
{
    size_t length = strnlen(key, KEY_MAX + 1);

    if (length == 0)
        return true;
    if (length > KEY_MAX || key[0] == '/' || key[length - 1] == '/' || strstr(key, "//") ||
        part_is(key, KEY_RESERVED))
        return false;
    for (const char *dot = strchr(key, '.'); dot; dot = strchr(dot + 1, '.')) {
        if ((dot == key || dot[-1] == '/') && (part_is(dot, ".") || part_is(dot, "..")))
            return false;
    }
    return true;
}

bool key_is_beneath(const char *key, const char *ancestor)
{
    size_t length = strlen(ancestor);
    return length == 0 ? key[0] != '\0' : strncmp(key, ancestor, length) == 0 && key[length] == '/';
}

char *key_join(const char *directory, const char *name)
{
    return g_strconcat(directory, directory[0] != '\0' ? "/" : "", name, NULL);
}

bool key_to_parent(char *key)
{
    char *slash = strrchr(key, '/');
    bool has_parent = key[0] != '\0';

    *(slash ? slash : key) = '\0';
    return has_parent;
}

int key_compare_pointed(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}
