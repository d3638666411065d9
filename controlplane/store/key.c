#include "controlplane/store/key.h"

#include "controlplane/store/item.h"

#include <glib.h>
#include <string.h>

static bool part_is(const char *part, size_t length, const char *name)
{
    return length == strlen(name) && memcmp(part, name, length) == 0;
}

bool key_is_valid(const char *key)
{
    if (key[0] == '\0')
        return true;
    if (strnlen(key, KEY_MAX + 1) > KEY_MAX || part_is(key, strcspn(key, "/"), KEY_RESERVED))
        return false;
    for (const char *part = key;;) {
        size_t length = strcspn(part, "/");
        if (length == 0 || part_is(part, length, ".") || part_is(part, length, ".."))
            return false;
        if (part[length] == '\0')
            return true;
        part += length + 1;
    }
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
