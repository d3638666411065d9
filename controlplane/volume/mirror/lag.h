/* How far behind a replica is, in time and bytes, from one sample of the writes for each tick. */
#pragma once

#include <stdint.h>

enum {
    LAG_SAMPLES = 512
};

struct mirror;

struct write_sample {
    uint64_t sequence;
    uint64_t bytes_before;
    int64_t time;
};

struct write_history {
    uint64_t bytes;
    uint64_t count;
    struct write_sample samples[LAG_SAMPLES];
};

/* For the write that has just been numbered. */
void lag_note_write(struct mirror *mirror, uint32_t length);
/* The sample at or before the first write after `held`. `known` serves if that is forgotten. */
struct write_sample lag_first_lacking(const struct mirror *mirror, uint64_t held,
                                      struct write_sample known);
