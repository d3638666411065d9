#include "dataplane/link/losses.h"

#include "dataplane/link/tuning.h"

#include <math.h>

enum {
    VERDICT_PACKETS = 128, /* or so many lost: */
    VERDICT_LOST = 8,
};

static const double CHANCE_MAX = 0.08;
static const double DEVIATIONS = 2;

void losses_drop_evidence(struct losses *losses)
{
    losses->evidence = (struct loss_evidence){.least_round_trip = NEVER};
}

static uint64_t packets_of(const struct losses *losses)
{
    return losses->evidence.lost + losses->evidence.acknowledged;
}

bool losses_await_verdict(const struct losses *losses)
{
    return losses->evidence.lost >= VERDICT_LOST || packets_of(losses) >= VERDICT_PACKETS;
}

double losses_share(const struct losses *losses)
{
    return (double)losses->evidence.lost / (double)packets_of(losses);
}

bool losses_clearly_exceed(const struct losses *losses, double share)
{
    return losses_share(losses) > share + DEVIATIONS * sqrt(share / (double)packets_of(losses));
}

void losses_learn_chance(struct losses *losses)
{
    uint64_t answered = losses->evidence.answered;
    losses->shares[losses->verdicts++ % VERDICTS_KEPT] =
        (double)(losses->evidence.lost + answered) / (double)(packets_of(losses) + answered);
    losses->chance = CHANCE_MAX;
    for (unsigned i = 0; i < VERDICTS_KEPT; i++)
        losses->chance = fmin(losses->chance, losses->shares[i]);
}

void losses_forget_chance(struct losses *losses)
{
    *losses = (struct losses){.evidence = losses->evidence};
}
