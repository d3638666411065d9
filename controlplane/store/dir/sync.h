#pragma once

#include "controlplane/store/dir/visit.h"

/* Makes the whole of the visited file system durable. */
int sync_everything(struct visit *visit);

/* Makes a directory durable, by its path from the root. 1 if that needs sync_everything(). */
int sync_directory(struct visit *visit, const char *path);
