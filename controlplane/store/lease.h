/* A member's right to a range of a source's keys, in a site of several appliances. */
#pragma once

#include "controlplane/store/key_range.h"

#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

struct lease {
    struct key_range keys;
    /* A time in ns. It is above that of every earlier lease on any of these keys. */
    uint64_t epoch;
    /* The epoch since which no other member has held any of them. A split keeps both numbers. */
    uint64_t since;
};

/* Until when all of a member's leases are good. One thread sets it, and any may look. */
struct lease_term {
    _Atomic int64_t ends_ns; /* by lease_clock_ns() */
};

/* It runs on while the process is stopped or the machine sleeps. */
static inline int64_t lease_clock_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* NULL is the term of a single daemon, which never ends. */
static inline bool lease_term_runs(const struct lease_term *term)
{
    return !term || lease_clock_ns() < term->ends_ns;
}
