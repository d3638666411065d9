#include "dataplane/link/contest.h"

#include "dataplane/link/tuning.h"

enum {
    FLOOR_ROUNDS = 32, /* longer than the start of a BBR flow, which no cut would calm */
    TRUCE_ROUNDS = 3,
};

static const double FLOOR_SHARE = 0.6;
static const uint64_t TRUCE_PERIOD = 3 * SECOND;

double contest_floor(struct contest *contest, double bandwidth)
{
    if (contest->floor_rounds == 0) {
        contest->floor_rounds = FLOOR_ROUNDS;
        contest->floor = FLOOR_SHARE * bandwidth;
    }
    return contest->floor;
}

/* Only once until the queue has been empty again, since a true rival gains from each. */
void contest_offer_truce(struct contest *contest, uint64_t now, uint64_t queue_empty_at,
                         uint64_t round_trip)
{
    uint64_t elapsed = now - queue_empty_at;
    if (contest->truce_at > queue_empty_at || elapsed < TRUCE_PERIOD ||
        elapsed % TRUCE_PERIOD > round_trip)
        return;
    contest->truce_at = now;
    contest->truce_rounds = TRUCE_ROUNDS;
}

bool contest_end_round(struct contest *contest, bool queue_is_short)
{
    contest->floor_rounds -= contest->floor_rounds > 0;
    if (contest->truce_rounds == 0)
        return false;
    contest->truce_rounds = queue_is_short ? 0 : contest->truce_rounds - 1;
    return queue_is_short;
}
