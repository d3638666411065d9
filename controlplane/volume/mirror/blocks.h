/* Blocks and their records: what a write does to them, and which of them may differ. */
#pragma once

#include "controlplane/store/sha256.h"
#include "controlplane/volume/disk.h"
#include "dataplane/chunk.h"

struct mirror;

struct numbered_write {
    uint64_t run;
    uint64_t sequence;
    uint64_t offset;
    uint32_t length;
    struct chunk *chunk; /* NULL for zeros */
    bool keep_allocated;
};

/* Queues a write, on a primary or a replica: for each block the record, then the data. */
void blocks_write(struct mirror *mirror, const struct numbered_write *write);

/* After an unclean stop. Returns a number above every record, which those in doubt now have. */
uint64_t blocks_raise_active(struct mirror *mirror, uint64_t above);

/* A damaged one reads as written at `latest`, with no version. */
struct block_record blocks_record(const struct mirror *mirror, uint64_t block, uint64_t latest);
/* Whether the block differs from what it was at `watermark` only in the record's range. */
bool blocks_written_once(const struct block_record *record, uint64_t watermark);
uint64_t blocks_in(const struct mirror *mirror, uint64_t size);
/* The block in which data past `size` begins, or DISK_NONE if all is zeros there. */
uint64_t blocks_unknown_past(const struct mirror *mirror, uint64_t size);

unsigned blocks_pieces_in(const struct mirror *mirror, uint32_t length);
/* At most SPAN_PIECES_MAX pieces. The sum of a piece of zeros is all zeros. */
void blocks_hash(const struct mirror *mirror, const uint8_t *data, uint32_t length,
                 struct sha256 *sums);

/* Walks one copy's candidates: records above a watermark, and data that no record describes. */
struct block_finder {
    uint64_t watermark;
    uint64_t unknown_from;
    uint64_t end;
    bool has_looked;
    uint64_t next_record;
    uint64_t next_data;
};

/* The first from `block` on, or `end`. `block` never goes back. */
uint64_t blocks_find(const struct mirror *mirror, struct block_finder *finder, uint64_t block);
