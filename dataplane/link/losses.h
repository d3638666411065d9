/* Gathers losses until there are enough for a verdict, and learns how much of them is chance. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    VERDICTS_KEPT = 8
};

/* What has been seen since the last verdict. */
struct loss_evidence {
    uint64_t acknowledged; /* packets */
    uint64_t lost;
    uint64_t answered;     /* lost too, but sent before the last cut */
    unsigned longest_loss; /* of packets in a row */
    size_t peak_in_flight;
    double peak_rate;
    uint64_t least_round_trip;
};

struct losses {
    struct loss_evidence evidence;
    double shares[VERDICTS_KEPT]; /* lost, at the last verdicts */
    unsigned verdicts;
    double chance; /* the least of them, which sending less would not lower */
};

void losses_drop_evidence(struct losses *losses);
bool losses_await_verdict(const struct losses *losses);

/* These two are for when a verdict is due. */
double losses_share(const struct losses *losses);
/* Whether more was lost than `share`, and by more than luck explains in so few packets. */
bool losses_clearly_exceed(const struct losses *losses, double share);

/* Closes a verdict. */
void losses_learn_chance(struct losses *losses);
/* What was taken for chance was not. */
void losses_forget_chance(struct losses *losses);
