/* The kernel's table of this process's mounts. */
#pragma once

#include <glib.h>

#define MOUNT_TABLE "/proc/self/mountinfo"

/* A tree within one file system, and the path by which it is reached. */
struct mount {
    char *id;
    char *device;
    char *root;
    char *point;
    char *type; /* NULL if its line does not say */
};

/* The table's text, which is empty if it cannot be read. May block. */
char *mount_table_read(void);

/* An array that owns a `struct mount` for each line of `text` that names one. */
GPtrArray *mount_table_parse(const char *text);
