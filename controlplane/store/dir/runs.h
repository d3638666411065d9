/* Finds the runs of data between a file's holes. */
#pragma once

#include "controlplane/store/item.h"

#include <stdatomic.h>

struct data_run {
    uint64_t start;
    uint64_t end;
};

/* The first run at or after `offset`; if there is none, an empty one at `size`. */
int runs_find(int fd, uint64_t offset, uint64_t size, struct data_run *run);

/* Copies a file into an empty one, with its holes. -ECANCELED once `cancelled`, if any, is set. */
int runs_copy(int from, int to, uint64_t size, const atomic_bool *cancelled);

/*
 * Finding a run's end takes time in proportion to its length, so a file that is read in many calls
 * has its latest run remembered here. Any thread.
 */
struct run_cache;

struct run_cache *run_cache_new(void);
void run_cache_free(struct run_cache *cache);
/* An empty run if none is known. */
struct data_run run_cache_get(struct run_cache *cache, const struct fingerprint *file);
void run_cache_put(struct run_cache *cache, const struct fingerprint *file, struct data_run run);
