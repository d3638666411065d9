/*
 * The names in one directory. Past the first page they come in long sorted runs, so that a page's
 * keys lie together in a catalog, where the file system's own order would scatter them.
 */
#pragma once

#include <stdbool.h>

struct listing;

/* Takes over the descriptor of a directory that is open for reading. */
struct listing *listing_new(int fd);
void listing_free(struct listing *listing);
int listing_fd(const struct listing *listing);

/* 1 with a name, which lasts until the next call; 0 at the end; or -errno. */
int listing_next(struct listing *listing, const char **name, bool *is_file);
