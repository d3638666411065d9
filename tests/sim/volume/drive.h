/* A copy's storage, which takes every liberty that controlplane/volume/disk.h allows it. */
#pragma once

#include "tests/sim/volume/medium.h"
#include "tests/sim/volume/plan.h"

struct drive;

struct drive_watcher {
    void (*submitted)(struct drive *drive, const struct disk_operation *operation);
    /* After each `done`. */
    void (*completed)(struct drive *drive);
};

struct drive {
    struct disk disk;
    const char *name;
    int64_t delay;
    struct drive_watcher watcher;
    struct medium image;   /* of cells */
    struct medium records; /* of struct stored_record */
    uint64_t highest_ever;
    bool overestimates; /* it gives that as its highest sequence */
    uint8_t *state;
    size_t state_length;
    bool is_altered;
    GPtrArray *flights;
    uint64_t clock;
    uint64_t last_saved;  /* when the last state that is known to be saved was submitted */
    uint64_t changes;     /* to the image, or to how much of it is durable */
    unsigned fails_after; /* so many operations; 0 for never */
    bool has_failed;      /* since it was opened */
    bool has_lost_writes; /* by a failure of anything but a read */
};

void drive_begin(struct drive *drive, const char *name, const struct copy_plan *copy,
                 struct drive_watcher watcher);
void drive_end(struct drive *drive);

struct disk *drive_open(struct drive *drive);
/* Its user is gone. Operations under way take effect in full, in part or not at all. */
void drive_abandon(struct drive *drive);
/* After that. */
void drive_cut_power(struct drive *drive);
/* Fills `cells` with an image that a power cut could leave now. */
void drive_imagine_cut(const struct drive *drive, cell *cells);
/* How many regions hold data that is not durable. */
unsigned drive_unsynced_regions(const struct drive *drive);

static inline const cell *drive_cells(const struct drive *drive)
{
    return (const cell *)(const void *)drive->image.cached;
}

static inline const cell *drive_durable_cells(const struct drive *drive)
{
    return (const cell *)(const void *)drive->image.durable;
}
