/* Keeps a peer from benching a site without end: ten minutes at a go, then a quarter of the time.
 */
#pragma once

#include <stdint.h>

/* Zeroed is untouched. Times are in microseconds of the monotonic clock. */
struct allowance {
    int64_t whole_again_at;
};

void allowance_spend(struct allowance *allowance, int64_t from, int64_t until);

/* How long until another bench may begin; 0 for at once. */
int64_t allowance_wait(const struct allowance *allowance, int64_t now);
