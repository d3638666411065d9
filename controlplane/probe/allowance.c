#include "controlplane/probe/allowance.h"

#include <glib.h>

enum {
    RECOVERY_FACTOR = 4
};

/* Benching without a pause runs up RECOVERY_FACTOR - 1 of debt in each unit of time. */
static const int64_t DEBT_MAX = (RECOVERY_FACTOR - 1) * 10 * G_TIME_SPAN_MINUTE;

void allowance_spend(struct allowance *allowance, int64_t from, int64_t until)
{
    /* Each bench is logged, so even one that ends at once has a price. */
    int64_t spent = MAX(until - from, G_TIME_SPAN_SECOND);

    allowance->whole_again_at = MAX(allowance->whole_again_at, from) + RECOVERY_FACTOR * spent;
}

int64_t allowance_wait(const struct allowance *allowance, int64_t now)
{
    return MAX(allowance->whole_again_at - DEBT_MAX - now, 0);
}
