/* Reads many extents of one file straight into the caller's buffers. */
#pragma once

#include "controlplane/store/dir/calls.h"

struct file_extent {
    uint8_t *data;
    uint64_t offset;
    uint32_t length;
};

/* One after another. Fails with -ESTALE if the file ends too soon. */
int extents_read(int fd, const struct file_extent *extents, size_t count);

/* The same for a disk: with read-ahead, and all at once through io_uring where that is allowed. */
int extents_read_from_disk(struct dir_store *store, int fd, const struct file_extent *extents,
                           size_t count);

/* Frees a member of `idle_rings`. */
void extents_free_ring(void *ring);
