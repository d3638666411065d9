#include "controlplane/store/s3/pace.h"

enum {
    NEAR_LIMIT = 32,
    US_PER_REQUEST = 160, /* of a server's quickest answer, for each further request at once */
    FAILURES_MAX = 10,
    TIMEOUTS_MAX = 5,
    SILENT_TIMEOUTS_MAX = 3,
    THROTTLED_PATIENCES = 40,
    SILENT_THROTTLED_PATIENCES = 4,
    WAIT_MIN = 20 * 1000,
    WAIT_MAX = 1000 * 1000,
};

static const double WINDOW_KEPT = 0.7, WINDOW_GAIN = 0.125;

void pace_init(struct pace *pace, unsigned shares, unsigned most)
{
    *pace = (struct pace){.shares = shares, .most = most, .window = most};
}

/* The quickest answer tells the distance. The usual one would grow with the queue that it allows.
 */
unsigned pace_limit(const struct pace *pace)
{
    int64_t distance = MAX(pace->quickest[0], pace->quickest[1]);
    int64_t useful = (NEAR_LIMIT + distance / US_PER_REQUEST) / pace->shares;
    return (unsigned)MIN(useful, (int64_t)pace->window);
}

void pace_measure(struct pace *pace, bool is_write, int64_t took)
{
    int64_t *quickest = &pace->quickest[is_write];
    if (*quickest == 0 || took < *quickest)
        *quickest = MAX(took, 1);
}

bool pace_is_silent(const struct pace *pace, const struct tries *tries)
{
    return pace->answered_at < tries->first_at;
}

static int64_t back_off(unsigned count)
{
    int32_t longest = MIN(WAIT_MIN << MIN(count - 1, 10), WAIT_MAX);
    return g_random_int_range(longest / 2, longest);
}

static int64_t note_throttle(struct pace *pace, struct tries *tries, unsigned running,
                             int64_t patience, int64_t now)
{
    /* What was sent before the last cut says nothing of it. */
    if (tries->last_at > pace->cut_at) {
        pace->window = MAX(1, MIN(pace->window, running) * WINDOW_KEPT);
        pace->cut_at = now;
    }
    bool is_hopeless =
        now - MAX(pace->answered_at, tries->first_at) > SILENT_THROTTLED_PATIENCES * patience ||
        now - tries->first_at > THROTTLED_PATIENCES * patience;
    return ++tries->throttles > FAILURES_MAX && is_hopeless ? -1 : back_off(tries->throttles);
}

int64_t pace_note(struct pace *pace, struct tries *tries, enum outcome outcome, unsigned running,
                  int64_t patience, int64_t now)
{
    switch (outcome) {
    case OUTCOME_ANSWERED:
    case OUTCOME_REFUSED:
        pace->answered_at = now;
        pace->window = MIN(pace->window + WINDOW_GAIN, pace->most);
        return -1;
    case OUTCOME_THROTTLED:
        return note_throttle(pace, tries, running, patience, now);
    case OUTCOME_TIMED_OUT:
        tries->timeouts++;
        return tries->timeouts < (pace_is_silent(pace, tries) ? SILENT_TIMEOUTS_MAX : TIMEOUTS_MAX)
                   ? back_off(tries->timeouts)
                   : -1;
    case OUTCOME_FAILED:
    case OUTCOME_BROKEN:
        return ++tries->failures < FAILURES_MAX ? back_off(tries->failures) : -1;
    default:
        return -1;
    }
}
