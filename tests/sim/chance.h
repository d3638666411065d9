/* Seeded random numbers (SplitMix64), the same on every machine. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline uint64_t chance_next(uint64_t *state)
{
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ (mixed >> 31);
}

/* Both ends are included. */
static inline uint64_t chance_between(uint64_t *state, uint64_t low, uint64_t high)
{
    return low + chance_next(state) % (high - low + 1);
}

static inline bool chance_of(uint64_t *state, double probability)
{
    return probability > 0 && (double)(chance_next(state) >> 11) < probability * 0x1p53;
}
