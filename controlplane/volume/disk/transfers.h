/*
 * Reads, writes and zeroes on a medium. A turn's writes are gathered, and neighbours joined. Large
 * aligned ones go past the page cache, which saves a copy and leaves a sync little to do. Small
 * ones of whole pages are copied into it at once: io_uring would wake a worker for each.
 */
#pragma once

#include "controlplane/volume/disk/medium.h"

struct transfers;

struct transfers *transfers_new(struct ring *ring, const struct medium *medium);
/* No operation is out. It may be called from the `done` of the last. */
void transfers_free(struct transfers *transfers);

/* DISK_READ, DISK_WRITE or DISK_ZERO. */
void transfers_submit(struct transfers *transfers, struct disk_operation *operation);
/* Ends an operation of any kind with `error`, in a later turn. */
void transfers_refuse(struct transfers *transfers, struct disk_operation *operation, int error);
