/*
 * Many patterns with wildcards, matched all at once in one pass over a key. The time is the key's
 * length times the patterns' length over 64, whatever is in them. Once built, any thread may ask.
 */
#pragma once

#include "controlplane/config/pattern.h"

/* From weakest to strongest. */
enum glob_match {
    GLOB_MISSES,
    GLOB_MAY_MATCH_BENEATH, /* only of a directory */
    GLOB_MATCHES,           /* the key, or a directory above it */
};

struct globs;

/* The patterns have no pattern_fault(), and there is at least one. Keeps no pointer. */
struct globs *globs_new(const struct pattern *patterns, size_t count);
void globs_free(struct globs *globs);

enum glob_match globs_match(const struct globs *globs, const char *key, bool is_directory);
