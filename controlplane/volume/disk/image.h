/*
 * A raw image or a block device as a disk. The records of an image lie beside it, in PATH.spate;
 * those of a device lie in the home.
 */
#pragma once

#include "controlplane/volume/disk.h"

#include <glib.h>

#define VOLUME_SIZE_MAX (UINT64_C(256) << 40)

struct ring;

struct image_place {
    const char *path;
    const char *home;
};

struct image_wish {
    uint64_t size;  /* creates a missing image; an existing one must have it. 0: as it is */
    bool replica;   /* then it must be blank, or a copy with its records, unless `overwrite` */
    bool overwrite; /* forgets its records */
    bool reset;     /* takes it as new: forgets records that belong to another image */
};

/*
 * For `store add` and `reset`; it blocks. Checks everything before it writes anything, then makes
 * the image if it is missing, and its records. Returns the identity for image_open(), or NULL.
 */
char *image_prepare(struct image_place place, struct image_wish wish, GError **error);

/*
 * On the ring's thread. Locks the image against other programs. NULL if it or its records are
 * missing, in use, not those of `identity`, damaged or of a newer version.
 */
struct disk *image_open(struct ring *ring, struct image_place place, const char *identity,
                        GError **error);
/* Whether it was prepared with `overwrite` and was not blank. */
bool image_may_hold_other_data(const struct disk *disk);
/* No operation is out. Notes what the image looks like, for `was_altered`. It blocks. */
void image_close(struct disk *disk);
