#include "controlplane/probe/allowance.h"

#include <glib.h>

enum {
    RECOVERY_FACTOR = 4
};

/* Benching without a pause runs up RECOVERY_FACTOR - 1 of debt in each unit of time. */
static const int64_t DEBT_MAX = (RECOVERY_FACTOR - 1) * 10 * G_TIME_SPAN_MINUTE;

void allowance_spend(struct allowance *allowance, int64_t from, int64_t until)
{
    allowance->whole_again_at =
        MAX(allowance->whole_again_at, from) + RECOVERY_FACTOR * (until - from);
}

int64_t allowance_wait(const struct allowance *allowance, int64_t now)
{
    return MAX(allowance->whole_again_at - DEBT_MAX - now, 0);
}
