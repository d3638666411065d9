#pragma once

#include <stdint.h>
#include <time.h>

enum {
    CLOCK_MICROSECOND = 1000,
    CLOCK_MILLISECOND = 1000 * CLOCK_MICROSECOND,
    CLOCK_SECOND = 1000 * CLOCK_MILLISECOND,
};

/* In nanoseconds. */
static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * CLOCK_SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}
