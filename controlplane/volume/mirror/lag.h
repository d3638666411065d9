/* How far behind a replica is, in time and bytes, from one sample of the writes for each tick. */
#pragma once

#include <stdint.h>

enum {
    LAG_SAMPLES = 512
};

struct mirror;
struct mirror_target;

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

/* Into the state that is about to be saved: what each replica lacks. */
void lag_record(struct mirror *mirror);
/* From the state, for a target that has just been added. */
void lag_recall(struct mirror_target *target);
/* Whether the state says that a replica lacks what it has got since. */
bool lag_is_outdated(const struct mirror_target *target);
