/* Files that are read whole. A wrong path can name a pipe, a device or a disk's image. Calls block.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    CREDENTIALS_FILE_MIB_MAX = 4 /* of profiles, keys or certificates */
};

/* Is it a regular file of at most `mib_max` MiB, which may be read? */
bool small_file_check(const char *path, unsigned mib_max, GError **error);

/* Its content and a NUL, if it is such a file. `length` may be NULL. */
char *small_file_read(const char *path, unsigned mib_max, size_t *length, GError **error);
