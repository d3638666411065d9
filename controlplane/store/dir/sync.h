#pragma once

#include "controlplane/store/dir/visit.h"

/* Joins the store's sync watch. */
int sync_join_watch(struct visit *visit, uint64_t *failures);

/* Makes the whole of the visited file system durable. */
int sync_everything(struct visit *visit);

/* Makes a directory durable, by its path from the root. 1 if that needs sync_everything(). */
int sync_directory(struct visit *visit, const char *path);
