/*
 * The block records, as a tree of pages with fixed places in a sparse file, behind a write-back
 * cache. Three levels of index hold the highest sequence number that each page below them ever had.
 * A page is 64 cells, each with its own checksum: one record, or seven entries of the index.
 */
#pragma once

#include "controlplane/volume/disk.h"
#include "controlplane/volume/disk/io.h"

enum {
    /* The slots are written past the page cache, so they share no folio with the tree. */
    RECORDS_START = IO_FOLIO_MAX,
    RECORDS_CACHE_PAGES = 4096, /* each for 4 MiB of the volume */
};

struct records;

/* The length of the file for a volume of `size` bytes. */
uint64_t records_end(uint64_t size);

/* Reads one page. NULL if that fails (a negative errno in `cause`) or is damaged (-EUCLEAN). */
struct records *records_open(int fd, uint64_t seed, size_t cache_pages, int *cause);
/* Drops what has not been written. */
void records_free(struct records *records);

/* As in disk.h. */
bool records_get(struct records *records, uint64_t block, struct block_record *record);
void records_put(struct records *records, uint64_t block, const struct block_record *record);
uint64_t records_next_above(struct records *records, uint64_t block, uint64_t sequence);
uint64_t records_highest(const struct records *records);

/* Hands all that was put to the kernel. Returns the first failure that any call ever had. */
int records_write(struct records *records);
