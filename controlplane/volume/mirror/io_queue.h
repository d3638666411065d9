/*
 * The order of a copy's disk work. Steps start in the order given, run side by side unless they
 * overlap, and retire in order. So a step sees just the records and the data of those before it.
 */
#pragma once

#include "controlplane/volume/disk.h"
#include "dataplane/chunk.h"

enum {
    IO_RUNNING_MAX = 64
};

struct mirror;

struct io {
    struct disk_operation operation; /* none if its length is 0 */
    struct mirror *mirror;
    struct io *next;
    bool changes; /* the image or a record, within one region */
    bool is_done;
    struct region *region;
    unsigned slot;
    size_t cost;

    /* For whoever added it. Each may be left out. */
    bool (*start)(struct io *io); /* false leaves out the operation */
    void (*retire)(struct io *io);
    struct chunk *chunk; /* a reference, dropped at the end */
    void *memory;        /* freed at the end */
    const void *owner;
    void *context;
    uint64_t number;
    uint64_t run;
};

struct io_range {
    uint64_t start;
    uint64_t end;
    struct io *io;
    bool changes;
};

struct io_queue {
    struct io *first;
    struct io *last;
    struct io *next_to_pin;
    struct io *next_to_start;
    size_t cost; /* the memory that it holds */
    unsigned running_count;
    struct io_range running[IO_RUNNING_MAX];
};

/* Nothing happens to a step before the caller has returned, so it may fill in the rest. */
struct io *io_add_marker(struct mirror *mirror, void (*retire)(struct io *io));
/* Into a new chunk, with `spare` bytes after the data. */
struct io *io_add_read(struct mirror *mirror, uint64_t offset, uint32_t length, size_t spare);
/* Zeros if `data` is NULL. */
struct io *io_add_change(struct mirror *mirror, uint64_t offset, uint64_t length, void *data);
/* Keeps the chunk, and with it the data of the steps before, until this one retires. */
void io_hold(struct io *io, struct chunk *chunk);
/* No callback follows for the steps of this owner. */
void io_disown(struct mirror *mirror, const void *owner);

void io_start_ready(struct mirror *mirror);
void io_retire_done(struct mirror *mirror);
void io_queue_destroy(struct io_queue *queue);
