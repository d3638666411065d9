/* A volume's disk in memory, which fails the run if it is asked for anything beyond its end. */
#pragma once

#include "controlplane/volume/disk.h"

#include <glib.h>

enum {
    MEMORY_DISK_BLOCK = 64,
    MEMORY_DISK_MAX = 4096, /* it grows no further */
};

struct memory_disk {
    struct disk disk;
    uint8_t image[MEMORY_DISK_MAX];
    struct block_record records[MEMORY_DISK_MAX / MEMORY_DISK_BLOCK];
    GByteArray *saved; /* the state */
    GQueue waiting;
};

void memory_disk_init(struct memory_disk *disk, uint64_t size);
void memory_disk_clear(struct memory_disk *disk);

/* Completes what was submitted. False if there was nothing. */
bool memory_disk_work(struct memory_disk *disk);
