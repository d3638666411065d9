/*
 * Names that were lately made and written to. If such a name goes before the listener has looked at
 * it, nothing tells whether it was a hard link, through which another key was changed. That is so
 * unlikely that it is worth a scan only when somebody waits. One thread at a time.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct fresh_names {
    GHashTable *recent; /* the hash of a key, to whether it was written to */
    GHashTable *older;
    int64_t turned;
    uint64_t doubts; /* how many have gone */
    uint64_t stirs;  /* how many have gone unwritten, which can only have moved a ctime */
};

void fresh_names_init(struct fresh_names *names);
void fresh_names_clear(struct fresh_names *names);
/* Forgets what the listener has long since looked at. */
void fresh_names_age(struct fresh_names *names, int64_t now);

void fresh_names_made(struct fresh_names *names, const char *key);
void fresh_names_written(struct fresh_names *names, const char *key);
void fresh_names_seen(struct fresh_names *names, const char *key);
/* A name went, to `to` in the tree or with NULL for good. `from` is NULL if it came from outside.
 */
void fresh_names_moved(struct fresh_names *names, const char *from, const char *to);
/* A directory left the tree, with whatever was in it. */
void fresh_names_directory_left(struct fresh_names *names);
