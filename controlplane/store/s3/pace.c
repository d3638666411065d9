#include "controlplane/store/s3/pace.h"

enum {
    NEAR_LIMIT = 32,
    FIRST_REACH = 192,
    US_PER_REQUEST = 160, /* of a server's quickest answer, for each further request at once */
    SLOWER_KIND_MAX = 4,  /* writes that are slower than so many reads wait for a busy server */
    FAILURES_MAX = 10,
    DOWN_FAILURES_MAX = 3,
    TELLING_MAX = 3, /* of one request's setbacks, those that tell of the server's load */
    TIMEOUTS_MAX = 5,
    SILENT_TIMEOUTS_MAX = 3,
    THROTTLED_PATIENCES = 40,
    SILENT_THROTTLED_PATIENCES = 4,
    WAIT_MIN = 20 * 1000,
    WAIT_MAX = 1000 * 1000,
};

static const double WINDOW_KEPT = 0.7, WINDOW_GAIN = 0.125;
static const double KEEPING_UP = 1.25; /* times the quickest answer */

void pace_init(struct pace *pace, unsigned shares, unsigned most)
{
    *pace = (struct pace){
        .shares = shares, .most = most, .reach = FIRST_REACH / shares, .window = most};
}

/* The quickest answer tells the distance. The usual one would grow with the queue that it allows.
 */
unsigned pace_limit(const struct pace *pace)
{
    int64_t less = MIN(pace->quickest[0], pace->quickest[1]);
    int64_t more = MAX(pace->quickest[0], pace->quickest[1]);
    int64_t distance = less ? MIN(more, less * SLOWER_KIND_MAX) : more;
    int64_t useful = (NEAR_LIMIT + distance / US_PER_REQUEST) / pace->shares;
    return (unsigned)MIN(MIN(useful, pace->reach), (int64_t)pace->window);
}

void pace_measure(struct pace *pace, bool is_write, int64_t took, bool others_wait)
{
    int64_t *quickest = &pace->quickest[is_write];
    if (*quickest == 0 || took < *quickest)
        *quickest = MAX(took, 1);
    if (others_wait && took < *quickest * KEEPING_UP && pace_limit(pace) == pace->reach)
        pace->reach++;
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

static void slow_down(struct pace *pace, const struct tries *tries, unsigned running, int64_t now)
{
    /* What was sent before the last cut says nothing of it. */
    if (tries->last_at <= pace->cut_at || !pace_keeps_place(tries))
        return;
    double borne = MAX(running, pace_limit(pace) / 2);
    pace->window = MAX(1, MIN(pace->window, borne) * WINDOW_KEPT);
    pace->cut_at = now;
}

/* A request that is put off again and again while others succeed must not hold those up. */
bool pace_keeps_place(const struct tries *tries)
{
    return tries->throttles + tries->timeouts <= TELLING_MAX;
}

static bool is_throttled_for_good(const struct pace *pace, const struct tries *tries,
                                  int64_t patience, int64_t now)
{
    int64_t since = MAX(pace->answered_at, tries->first_at);
    return tries->throttles > FAILURES_MAX &&
           (now - since > SILENT_THROTTLED_PATIENCES * patience ||
            now - tries->first_at > THROTTLED_PATIENCES * patience);
}

static bool is_spent(const struct pace *pace, const struct tries *tries)
{
    if (pace->is_down)
        return tries->timeouts > 0 || tries->failures >= DOWN_FAILURES_MAX;
    return tries->failures >= FAILURES_MAX ||
           tries->timeouts >= (pace_is_silent(pace, tries) ? SILENT_TIMEOUTS_MAX : TIMEOUTS_MAX);
}

int64_t pace_note(struct pace *pace, struct tries *tries, enum outcome outcome, unsigned running,
                  int64_t patience, int64_t now)
{
    if (outcome == OUTCOME_FINAL)
        return -1;
    if (outcome == OUTCOME_ANSWERED || outcome == OUTCOME_REFUSED) {
        pace->answered_at = now;
        pace->is_down = false;
        pace->window = MIN(pace->window + WINDOW_GAIN, pace->most);
        return -1;
    }
    unsigned *count = outcome == OUTCOME_THROTTLED   ? &tries->throttles
                      : outcome == OUTCOME_TIMED_OUT ? &tries->timeouts
                                                     : &tries->failures;
    ++*count;
    if (count != &tries->failures)
        slow_down(pace, tries, running, now);
    if (outcome == OUTCOME_THROTTLED)
        return is_throttled_for_good(pace, tries, patience, now) ? -1 : back_off(*count);
    if (!is_spent(pace, tries))
        return back_off(*count);
    pace->is_down |= outcome != OUTCOME_FAILED && pace_is_silent(pace, tries);
    return -1;
}
