/*
 * A raw image or a block device as a disk. The records of an image lie beside it, in PATH.spate;
 * those of a device lie in the home.
 */
#pragma once

#include "controlplane/volume/disk.h"

#include <glib.h>

#define IMAGE_RECORDS_SUFFIX ".spate"
#define VOLUME_SIZE_MAX (UINT64_C(256) << 40)

struct ring;

struct image_place {
    const char *path;
    const char *home;
};

struct image_wish {
    uint64_t size;  /* creates a missing image; an existing one must have it. 0: as it is */
    bool replica;   /* then it must be blank, or an unchanged copy with its records, unless: */
    bool overwrite; /* forgets its records */
    bool reset;     /* forgets records that are damaged; those of another image always go */
    bool only_look; /* makes the checks alone; an identity that is not there yet is "" */
};

/*
 * For `store add` and `reset`; it blocks. Checks everything before it writes anything, then makes
 * the image if it is missing, and its records. Returns the identity for image_open(), or NULL.
 */
char *image_prepare(struct image_place place, struct image_wish wish, GError **error);

/*
 * On the ring's thread. Locks the image against other programs. NULL if it or its records are
 * missing, in use, not those of `identity`, damaged or of a newer version, if another image has
 * taken its place, or if somebody has written to a replica. The error is an outage if the image is
 * missing, or if either is in use. It blocks.
 */
struct disk *image_open(struct ring *ring, struct image_place place, const char *identity,
                        bool is_replica, GError **error);
/* Whether it was not blank when its records were begun. What came later was never given up. */
bool image_may_hold_other_data(const struct disk *disk);
/* No operation is out. Notes what the image looks like, for `was_altered`. It blocks. */
void image_close(struct disk *disk);
