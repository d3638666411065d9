#include "controlplane/task/governor.h"

#include "controlplane/loop/loop.h"

#define LINK_STREAK_TO_START MILLISECONDS(100)
#define DISTANT MILLISECONDS(5)
#define DOUBT_AFTER_FAST SECONDS(2)
#define PACE_MEMORY SECONDS(1)
#define OTHER_TIME_TO_STOP SECONDS(1)
#define LOSING_TIME_TO_STOP MILLISECONDS(300)
#define PATIENCE_LEAST SECONDS(1)
#define PATIENCE_MOST SECONDS(32)
#define LAG_TOLERATED MILLISECONDS(30)
#define TRY_PAUSE MILLISECONDS(40)
#define TRIAL_TIME MILLISECONDS(200)

#define PLAINLY_SLOW 25e6 /* bytes a second */
#define RATIO_OF_TEXT 6.0
#define PACE_MARGIN 1.25
#define TIME_MARGIN 4

enum {
    TRIAL_BACKLOG = 2 * CHUNK_CAPACITY,
    /* A sample cannot see what repeats only at a distance. */
    FAILURES_PER_WHOLE_TRY = 32,
    FAILURES_TO_PAUSE = 3,
};

static void pace_add(struct pace *pace, double bytes, int64_t time)
{
    if (pace->time > PACE_MEMORY)
        *pace = (struct pace){pace->bytes / 2, pace->time / 2};
    pace->bytes += bytes;
    pace->time += time;
}

static double per_second(const struct pace *pace)
{
    return pace->bytes * SECONDS(1) / (double)MAX(pace->time, 1);
}

static void begin_trial(struct governor *governor)
{
    governor->trial_left = TRIAL_TIME;
    governor->trial_delivered = 0;
}

void governor_init(struct governor *governor, enum compress_choice choice, unsigned cores)
{
    *governor = (struct governor){choice, cores, .is_on = choice == COMPRESS_ON,
                                  .patience = PATIENCE_LEAST, .ratio = RATIO_OF_TEXT};
    if (choice != COMPRESS_OFF)
        begin_trial(governor);
}

static void count_period(struct governor *governor, const struct period *period)
{
    int64_t length = period->length;

    if (period->bottleneck == BOTTLENECK_LINK) {
        if (!governor->is_on && governor->link_streak == 0)
            governor->link = (struct pace){0};
        pace_add(&governor->link, (double)period->delivered, length);
        governor->link_streak += length;
        governor->compression_time = MAX(governor->compression_time - length, 0);
        governor->other_time = MAX(governor->other_time - 2 * length, 0);
        return;
    }
    governor->link_streak = 0;
    if (period->bottleneck == BOTTLENECK_COMPRESSION) {
        pace_add(&governor->compression, (double)period->delivered * governor->ratio, length);
        governor->compression_time = MIN(governor->compression_time + length, PATIENCE_MOST);
    } else {
        governor->other_time += length;
    }
}

static bool is_fast(const struct governor *governor, const struct pace *pace)
{
    return per_second(pace) > compression_pace(EFFORT_FAST) * governor->cores / 2;
}

/* A near link seems slow whenever the processors at either end are busy. */
static void weigh_doubt(struct governor *governor, const struct period *period)
{
    if (period->least_round_trip >= DISTANT || period->is_limited)
        governor->doubt = 0;
    else if (is_fast(governor, &(struct pace){(double)period->delivered, period->length}))
        governor->doubt = DOUBT_AFTER_FAST;
    else if (period->bottleneck == BOTTLENECK_LINK)
        governor->doubt = MAX(governor->doubt - period->length, 0);
}

/* A distant link is the limit at least while it starts. */
static bool link_is_the_limit(const struct governor *governor, const struct period *period)
{
    bool is_plainly_slow = period->is_limited || per_second(&governor->link) < PLAINLY_SLOW;
    int64_t streak = is_plainly_slow ? LINK_STREAK_TO_START : 4 * LINK_STREAK_TO_START;

    if (period->least_round_trip < DISTANT)
        return governor->link_streak >= streak && governor->doubt == 0;
    return governor->link_streak > 0 ||
           (governor->link.time == 0 && governor->other_time < LINK_STREAK_TO_START);
}

static void consider_starting(struct governor *governor, const struct period *period)
{
    if (governor->rest > 0 || !link_is_the_limit(governor, period) ||
        is_fast(governor, &governor->link))
        return;
    governor->is_on = true;
    governor->compression = (struct pace){0};
    governor->compression_time = governor->other_time = 0;
}

/*
 * Compression that is the bottleneck goes on while it beats the link's last known pace. But the
 * link may have become faster, and only plain messages can show that: so it pauses, ever more
 * rarely.
 */
static void consider_stopping(struct governor *governor)
{
    bool loses = per_second(&governor->compression) < per_second(&governor->link);

    if (governor->link_streak >= PATIENCE_LEAST)
        governor->patience = PATIENCE_LEAST;
    if (governor->other_time >= OTHER_TIME_TO_STOP) {
        governor->is_on = false;
        begin_trial(governor);
    } else if (governor->failures > 0 && is_fast(governor, &governor->link)) {
        governor->is_on = false;
    } else if (governor->compression_time >= (loses ? LOSING_TIME_TO_STOP : governor->patience)) {
        governor->is_on = false;
        governor->patience = MIN(2 * governor->patience, PATIENCE_MOST);
        governor->rest = loses ? governor->patience : 0;
    }
}

void governor_observe(struct governor *governor, const struct period *period)
{
    count_period(governor, period);
    weigh_doubt(governor, period);
    governor->round_trip = period->round_trip;
    governor->next_try = MAX(governor->next_try - period->length, 0);
    governor->rest = MAX(governor->rest - period->length, 0);
    governor->trial_delivered += period->delivered;
    if (period->was_curbed)
        governor->trial_left = MAX(governor->trial_left - period->length, 0);
    if (governor->link_streak >= LINK_STREAK_TO_START)
        governor->trial_left = 0;
    if (governor->choice != COMPRESS_AUTO)
        return;
    if (governor->is_on)
        consider_stopping(governor);
    else
        consider_starting(governor, period);
}

void governor_learn(struct governor *governor, size_t plain, size_t packed)
{
    /* By the share that is sent, or one parcel of zeros would count for a thousand. */
    double weight = MIN((double)plain / (16 * CHUNK_PAYLOAD), 1);
    double share = (1 - weight) / governor->ratio + weight * (double)packed / (double)plain;

    governor->ratio = 1 / share;
    if (packed < plain)
        governor->failures = 0;
    else if (plain > CHUNK_SMALL)
        governor->failures++;
}

bool governor_allows_try(struct governor *governor)
{
    if (governor->choice == COMPRESS_ON || governor->failures < FAILURES_TO_PAUSE)
        return true;
    if (governor->next_try > 0)
        return false;
    governor->next_try = TRY_PAUSE;
    return true;
}

static bool has_time_for(const struct governor *governor, enum compression_effort effort,
                         size_t backlog, size_t waiting)
{
    double pace = compression_pace(effort) * governor->cores;
    double link_pace = MAX(per_second(&governor->link), 1);
    double seconds_left = (double)backlog / link_pace - (double)governor->round_trip / SECONDS(1);
    bool keeps_up = pace > PACE_MARGIN * link_pace * governor->ratio &&
                    governor->compression_time < LAG_TOLERATED;

    return keeps_up || TIME_MARGIN * (double)waiting / pace < seconds_left;
}

enum compression_effort governor_effort(const struct governor *governor, size_t backlog,
                                        size_t waiting)
{
    if (governor->failures > 0)
        return governor->failures % FAILURES_PER_WHOLE_TRY == 0 ? EFFORT_FAST : EFFORT_SAMPLE;
    if (governor->link.time < LINK_STREAK_TO_START)
        return EFFORT_FAST;

    enum compression_effort effort = EFFORT_BEST;

    while (effort > EFFORT_FAST && !has_time_for(governor, effort, backlog, waiting))
        effort--;
    return effort;
}

size_t governor_backlog_max(const struct governor *governor)
{
    return governor->trial_left > 0 ? MAX(TRIAL_BACKLOG, governor->trial_delivered / 2) : SIZE_MAX;
}
