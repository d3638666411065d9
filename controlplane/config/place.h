/* Where directories really are, so that two ways to one of them are not taken for two. */
#pragma once

#include "controlplane/config/config.h"

/*
 * The absolute `path` without symbolic links, `.` and `..`. Its last parts need not exist. Blocks.
 * The caller g_free()s it.
 */
char *place_resolve(const char *path, GError **error);

/* The mount table at one moment. Asking it touches no file system. */
struct places;

struct places *places_read(void);
/* From text in the form of /proc/self/mountinfo. */
struct places *places_parse(const char *mountinfo);
void places_free(struct places *places);

typedef struct places owned_places;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_places, places_free)

/* Can `inner` be reached at or beneath `outer`, by its path or a mount? Both are resolved. */
bool places_hold(const struct places *places, const char *outer, const char *inner);

/* Every path that leads to `path` or to a mount beneath it. The array owns them. */
GPtrArray *places_ways_into(const struct places *places, const char *path);

/* Can anything be reached beneath both? */
bool places_overlap(const struct places *places, const char *one, const char *other);
