/* A set of numbers, as sorted ranges that do not touch. Work at the high end is the fastest. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct range {
    uint64_t start;
    uint64_t end; /* one past the last */
};

/* Zeroed is empty. */
struct ranges {
    struct range *items;
    uint32_t count;
    uint32_t capacity;
};

void ranges_add(struct ranges *ranges, struct range added);
bool ranges_overlap(const struct ranges *ranges, struct range range);
/* Whether adding `range` would join a range that is there. */
bool ranges_touch(const struct ranges *ranges, struct range range);
/* Removes `count` ranges from `index` on. */
void ranges_remove(struct ranges *ranges, uint32_t index, uint32_t count);
void ranges_clear(struct ranges *ranges);
