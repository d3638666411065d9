/* Stands in for store/dir/: the store interface on a simulated disk. */
#pragma once

#include "tests/sim/sites/site.h"

struct memory_store {
    struct store store;
    struct disk *disk;
};

static inline struct disk *disk_of(struct store *store)
{
    return CONTAINER_OF(store, struct memory_store, store)->disk;
}

static inline struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
}

/* Is this still the file? A directory need only be the same directory. */
bool memory_holds(const struct disk *disk, int slot, const struct fingerprint *fingerprint);

/* The calls that change the store. */
void memory_stage(struct store *store, struct store_op *const *ops, size_t count);
void memory_write(struct store *store, struct store_op *op, const struct store_piece *pieces,
                  size_t count);
void memory_finish(struct store *store, struct store_op *op);
void memory_prepare(struct store *store, struct store_op *const *ops, size_t count);
void memory_commit(struct store *store, struct store_op *const *ops, size_t count);
void memory_flush(struct store *store, struct store_op *const *ops, size_t count);
void memory_release(struct store *store, struct store_op *const *ops, size_t count);
int memory_recover(struct store *store, struct store_op *const *ops, size_t count);
int memory_restore_directory(struct store *store, const char *key, uint32_t mode,
                             struct timespec modified);

bool memory_resume(struct store *store, struct store_op *op);
int memory_checkpoint(struct store *store, const struct store_op *op,
                      const struct checkpoint *reached);
void memory_drop_partials(struct store *store, const char *key, const struct edition *edition,
                          bool also_equal);

/* The parts of `stage` and `release` that concern partials. */
void memory_find_partial(struct store *store, struct store_op *op);
void memory_release_partial(struct store *store, const struct store_op *op);

/* An op's `staged`. */
struct staged_put {
    struct node node; /* it has content once it is complete */
    uint8_t *written;
    bool has_pieces;
    bool is_durable;
};
