/* The directory that holds a site's key, configuration, catalog and control socket. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct home {
    char *path; /* resolved */
    int fd;     /* holds the lock, which ends with the process */
};

/* Creates the directory if need be, makes it private, and locks it against a second daemon. */
struct home *home_open(const char *path, GError **error);
void home_close(struct home *home);

bool home_has(const struct home *home, const char *name);
