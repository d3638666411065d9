/*
 * One copy's storage, as the mirror sees it: an image, a record for each block, and a small state.
 * Each of the three survives a power cut independently of the others, and the first two in any
 * part that was not synced. One thread makes all calls, and gets all completions.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    DISK_STATE_MAX = 60 * 1024
};

#define DISK_NONE UINT64_MAX

/* The same on every copy of a volume. Each size is a multiple of the one before. */
struct volume_geometry {
    uint32_t piece;  /* what a comparison hashes */
    uint32_t block;  /* what a record describes; at most CHUNK_PAYLOAD */
    uint32_t region; /* what is marked active */
    uint32_t active_regions_max;
};

#define VOLUME_GEOMETRY ((struct volume_geometry){4096, 64 * 1024, 1024 * 1024, 1024})

/* All zeros for a block that was never written. */
struct block_record {
    uint64_t sequence; /* of its last write on this copy */
    uint64_t previous; /* of the one before */
    uint64_t epoch;    /* with `number`, the write's version; 0 for none */
    uint64_t number;
    uint32_t offset; /* within the block */
    uint32_t length;
    uint64_t checksum; /* of that range */
};

enum disk_action {
    DISK_READ,
    DISK_WRITE,
    DISK_ZERO,
    DISK_GROW,         /* to `length`, durably; -EOPNOTSUPP if it is a device and too small */
    DISK_SYNC_IMAGE,   /* makes durable the writes that had completed when it was submitted */
    DISK_SYNC_RECORDS, /* the same for the records that had been put */
    DISK_SAVE_STATE,   /* replaces the state with `data`, whole or not at all, durably */
};

/*
 * Operations run and complete in any order, overlapping ones too; only one DISK_SAVE_STATE is out
 * at a time. The caller keeps it and `data` until `done`, which never runs inside submit().
 */
struct disk_operation {
    enum disk_action action;
    bool keep_allocated; /* DISK_ZERO */
    uint64_t offset;
    uint64_t length;
    void *data;
    void (*done)(struct disk_operation *operation, int error); /* 0 or a negative errno */
};

struct disk;

/* None waits for more than a page of records. A failure in one fails every later sync of them. */
struct disk_calls {
    void (*submit)(struct disk *disk, struct disk_operation *operation);
    /* False if the record is torn or damaged. */
    bool (*get_record)(struct disk *disk, uint64_t block, struct block_record *record);
    void (*put_record)(struct disk *disk, uint64_t block, const struct block_record *record);
    /*
     * The first block from `block` on whose record is above `sequence` or damaged, or DISK_NONE.
     * Its time follows what it finds, not the size of the volume. After a cut it may miss a record
     * that was put and not synced, until that block is put again. It sees damage only among
     * records that lie near one above `sequence`.
     */
    uint64_t (*next_above)(struct disk *disk, uint64_t block, uint64_t sequence);
    /* No lower than any record that next_above() can find. */
    uint64_t (*highest_sequence)(struct disk *disk);
    /* The first offset from `offset` on that may hold anything but zeros, or DISK_NONE. */
    uint64_t (*next_data)(struct disk *disk, uint64_t offset);
};

struct disk {
    const struct disk_calls *calls;
    struct volume_geometry geometry;
    uint64_t size; /* of the image now; a device may be larger than its volume */
    bool can_grow;
    /* What was found when it was opened. */
    const uint8_t *state;
    size_t state_length; /* 0 in a new copy */
    /* The image was changed or replaced while closed. Each opening says so until the next save. */
    bool was_altered;
};
