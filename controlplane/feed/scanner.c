#include "controlplane/feed/scanner.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/feed/follower.h"
#include "controlplane/steward/events.h"
#include "controlplane/task/outflow.h"

#define PAUSE_BESIDE_A_FEED SECONDS(86400)
#define PAUSE_WITHOUT_A_FEED SECONDS(300)
#define FAILURE_PAUSE_SHORTEST SECONDS(1)
#define FAILURE_PAUSE_LONGEST SECONDS(30)

/* Scanning again after a failure takes at most this fraction of the time. */
enum {
    FAILURE_DUTY_DIVISOR = 20
};

/* A scan of a bucket looks at about so many objects, or at as many as gets through all in a day. */
enum {
    DETAILS_PER_SCAN = 1000
};

static uint64_t failing_since(const struct scanner *scanner, const struct scan_failure *failure)
{
    for (guint i = 0; i < scanner->failures->len; i++) {
        const struct scan_failure *known =
            &g_array_index(scanner->failures, struct scan_failure, i);

        if (strcmp(known->key, failure->key) == 0)
            return known->since;
    }

    g_autofree char *key = text_escape(failure->key);

    log_warning("store %s: cannot scan /%s: %s", scanner->steward->name, key,
                store_strerror(failure->error));
    return loop_wall_clock_seconds();
}

static int64_t usual_pause(const struct steward *steward)
{
    if (steward->scan_seconds > 0)
        return SECONDS(steward->scan_seconds);
    return follower_sees_all(steward->follower) || follower_is_live(steward->follower)
               ? PAUSE_BESIDE_A_FEED
               : PAUSE_WITHOUT_A_FEED;
}

static int64_t next_pause(struct scanner *scanner)
{
    if (scanner->needed > scanner->scans.ended)
        return 0;
    if (scanner->failures->len == 0) {
        scanner->pause_after_failure = 0;
        return usual_pause(scanner->steward);
    }

    int64_t pause =
        back_off(&scanner->pause_after_failure, FAILURE_PAUSE_SHORTEST, FAILURE_PAUSE_LONGEST);
    int64_t duty = (loop_now() - scanner->began) * FAILURE_DUTY_DIVISOR;

    return MIN(MAX(duty, pause), usual_pause(scanner->steward));
}

static void scanned(void *context, const struct scan_result *result)
{
    struct scanner *scanner = context;
    struct steward *steward = scanner->steward;

    for (guint i = 0; i < result->failures->len; i++) {
        struct scan_failure *failure = &g_array_index(result->failures, struct scan_failure, i);

        failure->since = failing_since(scanner, failure);
    }
    g_array_unref(scanner->failures);
    scanner->failures = g_array_ref(result->failures);
    scanner->failures_cut = result->failures_cut;
    scanner->ignored_failures = result->failures_ignored > 0;
    scanner->scan = NULL;
    scanner->last_scan = loop_wall_clock_seconds();
    /* One that failed owes the rest. */
    if (result->failures->len > 0 && !rounds_served(&scanner->scans, scanner->details_needed))
        scanner_want_details(scanner);
    scanner->scans.ended = scanner->scans.begun;
    scanner->finished++;
    steward->catalog->totals_changed |= !steward->catalog->totals.scanned;
    steward->catalog->totals.scanned = true;
    timer_start(&scanner->timer, next_pause(scanner));
    event_emit(steward, &(struct event_fields){.event = "scanned"});
    outflow_wake(steward->outflow);
}

static struct detail_plan plan_details(const struct scanner *scanner)
{
    const struct steward *steward = scanner->steward;
    uint64_t scans_a_day = (uint64_t)(PAUSE_BESIDE_A_FEED / usual_pause(steward));
    uint64_t period = MIN(steward->catalog->totals.keys / DETAILS_PER_SCAN, scans_a_day);

    if (period == 0 || !rounds_served(&scanner->scans, scanner->details_needed))
        period = 1;
    return (struct detail_plan){period, scanner->details_phase + scanner->finished,
                                steward->described_to};
}

static void begin(void *context)
{
    struct scanner *scanner = context;

    g_clear_pointer(&scanner->scan, scan_abandon);
    timer_stop(&scanner->timer);
    if (!follower_is_following(scanner->steward->follower))
        return;
    scanner->began = loop_now();
    /* It may mint a directory before the feed's hint is looked at, and then owes what is in it. */
    scanner->needed = ++scanner->scans.begun;
    event_emit(scanner->steward, &(struct event_fields){.event = "scan"});
    struct detail_plan details = plan_details(scanner);

    scanner->scan = scan_whole(scanner->steward, &details, scanned, scanner);
}

/* Beginning again is never slower than finishing first, but it must not starve a waiter. */
void scanner_request(struct scanner *scanner)
{
    scanner->needed = rounds_ticket(&scanner->scans);
    if (!scanner->scan || scanner->awaited <= scanner->scans.ended ||
        !follower_is_following(scanner->steward->follower))
        begin(scanner);
}

void scanner_want_details(struct scanner *scanner)
{
    scanner->details_needed = rounds_ticket(&scanner->scans);
}

uint64_t scanner_await_needed(struct scanner *scanner)
{
    scanner->awaited = scanner->needed;
    return scanner->needed;
}

uint64_t scanner_await(struct scanner *scanner)
{
    scanner_request(scanner);
    return scanner_await_needed(scanner);
}

void scanner_tasks_changed(struct scanner *scanner)
{
    /* To list a bucket again from its start is dear. */
    bool is_listing = scanner->scan && scanner->steward->store->is_flat;

    if ((!follower_sees_all(scanner->steward->follower) && !is_listing) ||
        scanner->ignored_failures || (scanner->scan && scan_has_ignored_failures(scanner->scan)))
        scanner_request(scanner);
}

bool scanner_is_busy(const struct scanner *scanner)
{
    return scanner->scan || scanner->scans.ended < scanner->needed;
}

struct scanner *scanner_new(struct steward *steward)
{
    struct scanner *scanner = g_new0(struct scanner, 1);

    scanner->steward = steward;
    scanner->needed = scanner->details_missed = 1;
    scanner->details_phase = steward->catalog->origin.random;
    scanner->failures = scan_failures_new();
    timer_init(&scanner->timer, steward->loop, begin, scanner);
    return scanner;
}

void scanner_free(struct scanner *scanner)
{
    timer_stop(&scanner->timer);
    g_array_unref(scanner->failures);
    g_free(scanner);
}
