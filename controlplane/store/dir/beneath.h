/* Opens directories beneath a root, through no symbolic link. */
#pragma once

#include "controlplane/store/dir/hold.h"

/*
 * Returns an O_PATH descriptor; the empty path is the root. `holds` is NULL in a source. In a
 * replica a nested mount is -EXDEV, and a directory's mode is no obstacle to its owner.
 */
int beneath_open(struct holds *holds, int root, const char *path);
