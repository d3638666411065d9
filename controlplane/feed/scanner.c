#include "controlplane/feed/scanner.h"

#include "controlplane/catalog/bookmark.h"
#include "controlplane/feed/follower.h"
#include "controlplane/feed/scan_failures.h"
#include "controlplane/steward/events.h"
#include "controlplane/steward/holding.h"
#include "controlplane/store/key_sets.h"
#include "controlplane/task/outflow.h"

#define PAUSE_BESIDE_A_FEED SECONDS(86400)
#define PAUSE_WITHOUT_A_FEED SECONDS(300)
/* An outside oplog does not say when it becomes live, or ceases to be. */
#define LISTENING_PAUSE SECONDS(30)
#define FAILURE_PAUSE_SHORTEST SECONDS(1)
#define FAILURE_PAUSE_LONGEST SECONDS(30)
/* The number of a periodic pass beside a bucket's feed that sees all. No ticket waits for it. */
#define ROUTINE UINT64_MAX

enum {
    /* Scanning again after a failure takes at most this fraction of the time. */
    FAILURE_DUTY_DIVISOR = 20,
    /* A scan of a bucket looks at about so many objects, or at as many as gets through all in a
     * day. */
    DETAILS_PER_SCAN = 1000,
    PASSES_MAX = 64,
    /* When more ranges than this are owed, all keys are. */
    OWED_RANGES_MAX = 1024,
};

/* One scan of some keys, from when it is asked for. */
struct pass {
    struct scanner *scanner;
    uint64_t number;
    GArray *keys;
    /* While it runs: */
    struct scan *scan;
    int64_t began;
    GArray *unsure; /* what it took from the scanner's */
    bool has_details;
};

static void pass_free(void *data)
{
    struct pass *pass = data;

    g_array_unref(pass->keys);
    g_array_unref(pass->unsure);
    g_free(pass);
}

/* A new set. */
static GArray *held_of(const struct scanner *scanner, const GArray *keys)
{
    g_autoptr(GArray) held = holding_keys(scanner->steward->holding, 0, 0);

    return keys ? key_ranges_common(held, keys) : g_steal_pointer(&held);
}

static bool is_routine(const struct pass *pass)
{
    return pass->number == ROUTINE;
}

static void subtract_passes(GArray *keys, const GQueue *passes)
{
    for (const GList *link = passes->head; link; link = link->next)
        key_sets_subtract(keys, ((const struct pass *)link->data)->keys);
}

static struct pass *queue_pass(struct scanner *scanner, uint64_t number)
{
    struct pass *pass = g_new(struct pass, 1);

    *pass = (struct pass){scanner, number, key_ranges_new(), .unsure = key_ranges_new()};
    g_queue_push_tail(&scanner->pending, pass);
    return pass;
}

static bool passes_overlap(const GQueue *passes, const GArray *keys)
{
    for (const GList *link = passes->head; link; link = link->next) {
        if (key_sets_overlap(((const struct pass *)link->data)->keys, keys))
            return true;
    }
    return false;
}

static void store_bookmark(const struct scanner *scanner)
{
    if (!scanner->steward->store->is_flat)
        return;

    g_autoptr(GArray) unsure = key_ranges_new();

    key_sets_unite(unsure, scanner->unsure);
    for (const GList *link = scanner->running.head; link; link = link->next)
        key_sets_unite(unsure, ((const struct pass *)link->data)->unsure);
    bookmark_put_scans(scanner->steward->catalog, unsure, scanner->last_scan);
}

static int64_t usual_pause(const struct steward *steward)
{
    if (steward->scan_seconds > 0)
        return SECONDS(steward->scan_seconds);
    return follower_sees_all(steward->follower) || follower_is_live(steward->follower)
               ? PAUSE_BESIDE_A_FEED
               : PAUSE_WITHOUT_A_FEED;
}

static struct detail_plan plan_details(const struct pass *pass)
{
    const struct scanner *scanner = pass->scanner;
    const struct steward *steward = scanner->steward;
    uint64_t scans_a_day = (uint64_t)(PAUSE_BESIDE_A_FEED / usual_pause(steward));
    uint64_t period = MIN(steward->catalog->totals.keys / DETAILS_PER_SCAN, scans_a_day);

    return (struct detail_plan){period == 0 || pass->has_details ? 1 : period,
                                scanner->details_phase + scanner->finished, steward->described_to};
}

static void scanned(void *context, const struct scan_result *result);

static void begin(struct pass *pass)
{
    struct scanner *scanner = pass->scanner;
    g_autoptr(GArray) unsure = key_ranges_common(scanner->unsure, pass->keys);

    g_queue_push_tail(&scanner->running, pass);
    pass->began = loop_now();
    key_sets_unite(pass->unsure, unsure);
    key_sets_subtract(scanner->unsure, unsure);
    pass->has_details = key_sets_overlap(scanner->details_wanted, pass->keys);
    if (pass->has_details) {
        key_sets_subtract(scanner->details_wanted, pass->keys);
        key_sets_subtract(scanner->details_missed, pass->keys);
    }
    event_emit(scanner->steward, &(struct event_fields){.event = "scan"});
    struct detail_plan details = plan_details(pass);

    pass->scan = scan_ranges(scanner->steward, pass->keys, &details, scanned, pass);
}

static void put_back_debts(struct pass *pass)
{
    key_sets_unite(pass->scanner->unsure, pass->unsure);
    g_array_set_size(pass->unsure, 0);
    if (pass->has_details)
        key_sets_unite(pass->scanner->details_wanted, pass->keys);
}

/* It keeps its number and goes first, so that it stands in for later passes of the same keys. */
static void postpone(struct pass *pass)
{
    struct scanner *scanner = pass->scanner;

    g_clear_pointer(&pass->scan, scan_abandon);
    put_back_debts(pass);
    g_queue_remove(&scanner->running, pass);
    if (is_routine(pass))
        pass->number = ++scanner->scans.begun;
    for (const GList *link = scanner->pending.head; link; link = link->next) {
        struct pass *other = link->data;

        if (key_sets_overlap(other->keys, pass->keys))
            pass->number = MIN(pass->number, other->number);
        key_sets_subtract(other->keys, pass->keys);
    }
    g_queue_push_head(&scanner->pending, pass);
}

static uint64_t last_before(const GQueue *passes, uint64_t last)
{
    for (const GList *link = passes->head; link; link = link->next)
        last = MIN(last, ((const struct pass *)link->data)->number - 1);
    return last;
}

static void note_whole_scan(struct scanner *scanner)
{
    scanner->rested_since = loop_now();
    scanner->last_scan = loop_wall_clock_seconds();
    store_bookmark(scanner);
}

static void serve_tickets(struct scanner *scanner)
{
    uint64_t ended =
        last_before(&scanner->pending, last_before(&scanner->running, scanner->scans.begun));

    if (ended == scanner->scans.ended)
        return;
    scanner->scans.ended = ended;
    if (scanner->whole != 0 && rounds_served(&scanner->scans, scanner->whole)) {
        scanner->whole = 0;
        note_whole_scan(scanner);
    }
    outflow_wake(scanner->steward->outflow);
}

/* An outside oplog that is away for less than the pause brings no scan, since it will go on. */
static int64_t periodic_scan_due(const struct scanner *scanner)
{
    const struct steward *steward = scanner->steward;
    int64_t due = scanner->rested_since + usual_pause(steward);

    if (steward->scan_seconds > 0 || !follower_has_oplog(steward->follower))
        return due;
    return MIN(MAX(due, scanner->heard_at + PAUSE_WITHOUT_A_FEED),
               scanner->rested_since + PAUSE_BESIDE_A_FEED);
}

/* A routine pass begins at once and alone, so it is the first that runs. */
static bool is_scanning_all(const struct scanner *scanner)
{
    return scanner->whole != 0 ||
           (scanner->running.head && is_routine(scanner->running.head->data));
}

static bool awaits_retry(const struct scanner *scanner)
{
    return scanner->failed->len > 0 && scanner->retry_at != 0;
}

static void set_timer(struct scanner *scanner)
{
    int64_t now = loop_now();
    int64_t due = is_scanning_all(scanner) ? now + PAUSE_BESIDE_A_FEED : periodic_scan_due(scanner);

    if (awaits_retry(scanner))
        due = MIN(due, scanner->retry_at);
    if (follower_has_oplog(scanner->steward->follower))
        due = MIN(due, now + LISTENING_PAUSE);
    timer_stop(&scanner->timer);
    timer_start(&scanner->timer, MAX(due - now, 0));
}

static void advance(struct scanner *scanner)
{
    if (!follower_is_following(scanner->steward->follower))
        return;
    for (GList *link = scanner->pending.head, *next; link; link = next) {
        struct pass *pass = link->data;

        next = link->next;
        if (pass->keys->len == 0) {
            g_queue_delete_link(&scanner->pending, link);
            pass_free(pass);
        } else if (scanner->running.length < PASSES_MAX &&
                   !passes_overlap(&scanner->running, pass->keys)) {
            g_queue_delete_link(&scanner->pending, link);
            begin(pass);
        }
    }
    serve_tickets(scanner);
    set_timer(scanner);
}

static void plan_retry(const struct pass *pass)
{
    struct scanner *scanner = pass->scanner;
    int64_t pause =
        back_off(&scanner->pause_after_failure, FAILURE_PAUSE_SHORTEST, FAILURE_PAUSE_LONGEST);
    int64_t duty = (loop_now() - pass->began) * FAILURE_DUTY_DIVISOR;

    scanner->retry_at = loop_now() + MIN(MAX(duty, pause), usual_pause(scanner->steward));
}

static void scanned(void *context, const struct scan_result *result)
{
    struct pass *pass = context;
    struct scanner *scanner = pass->scanner;
    struct steward *steward = scanner->steward;
    g_autoptr(GArray) held = held_of(scanner, NULL);
    bool is_whole = held->len > 0 && key_set_covers(pass->keys, held);

    g_queue_remove(&scanner->running, pass);
    scan_failures_replace(scanner, pass->keys, result);
    scanner->ignored_failures &= !is_whole;
    scanner->ignored_failures |= result->failures_ignored > 0;
    if (result->failures->len > 0) {
        put_back_debts(pass);
        plan_retry(pass);
    } else if (result->failures_ignored > 0) {
        /* A restart forgets them, and a new task may care. */
        key_sets_unite(scanner->unsure, pass->keys);
    }
    if (scanner->failures->len == 0)
        scanner->pause_after_failure = 0;
    scanner->finished++;
    steward->catalog->totals_changed |= !steward->catalog->totals.scanned;
    steward->catalog->totals.scanned = true;
    if (is_whole || is_routine(pass))
        note_whole_scan(scanner);
    else
        store_bookmark(scanner);
    pass_free(pass);
    event_emit(steward, &(struct event_fields){.event = "scanned"});
    outflow_wake(steward->outflow);
    advance(scanner);
}

/* A pass that is pending begins after now, so its keys need no other. */
static void add_pass(struct scanner *scanner, const GArray *keys)
{
    struct pass *pass = g_queue_peek_tail(&scanner->pending);
    g_autoptr(GArray) rest = held_of(scanner, keys);

    subtract_passes(rest, &scanner->pending);
    if (rest->len == 0)
        return;
    if (scanner->pending.length < PASSES_MAX)
        pass = queue_pass(scanner, ++scanner->scans.begun);
    key_sets_unite(pass->keys, rest);
}

/* Beginning again is never slower than finishing first, but it must not starve a waiter. */
void scanner_request(struct scanner *scanner, const GArray *keys)
{
    g_autoptr(GArray) held = held_of(scanner, NULL);
    const GArray *wanted = keys ? keys : held;

    for (GList *link = scanner->running.head, *next; link; link = next) {
        struct pass *pass = link->data;

        next = link->next;
        if (pass->number > scanner->awaited && key_set_covers(wanted, pass->keys))
            postpone(pass);
    }
    add_pass(scanner, wanted);
    if (held->len > 0 && key_set_covers(wanted, held) && scanner->whole == 0)
        scanner->whole = scanner->scans.begun;
    advance(scanner);
}

/* Gives a new set of what it has noted. */
static GArray *note_unsure(struct scanner *scanner, const GArray *keys)
{
    GArray *unsure = held_of(scanner, scanner->unsure->len < OWED_RANGES_MAX ? keys : NULL);

    key_sets_unite(scanner->unsure, unsure);
    key_sets_unite(scanner->details_missed, unsure);
    store_bookmark(scanner);
    return unsure;
}

void scanner_ignore_failure(struct scanner *scanner, const GArray *keys)
{
    g_array_unref(note_unsure(scanner, keys));
    scanner->ignored_failures = true;
}

/* No later `wait` scans beside an oplog that sees all, so its scan must make up for everything. */
void scanner_owe(struct scanner *scanner, const GArray *keys)
{
    g_autoptr(GArray) owed = note_unsure(scanner, keys);

    if (follower_has_oplog(scanner->steward->follower))
        key_sets_unite(scanner->details_wanted, owed);
    scanner_request(scanner, owed);
}

static void add_periodic_pass(struct scanner *scanner)
{
    const struct steward *steward = scanner->steward;
    g_autoptr(GArray) idle = held_of(scanner, NULL);

    if (idle->len == 0) {
        scanner->rested_since = scanner->heard_at = loop_now();
    } else if (steward->store->is_flat && follower_sees_all(steward->follower) &&
               !scanner_is_busy(scanner)) {
        key_sets_unite(queue_pass(scanner, ROUTINE)->keys, idle);
    } else {
        subtract_passes(idle, &scanner->running);
        add_pass(scanner, idle);
        scanner->whole = scanner->scans.begun;
    }
}

static void expire(void *context)
{
    struct scanner *scanner = context;
    int64_t now = loop_now();

    if (follower_is_live(scanner->steward->follower))
        scanner->heard_at = now;
    if (!is_scanning_all(scanner) && now >= periodic_scan_due(scanner)) {
        scanner->periodic++;
        add_periodic_pass(scanner);
    }
    if (awaits_retry(scanner) && now >= scanner->retry_at) {
        g_autoptr(GArray) idle = held_of(scanner, scanner->failed);

        scanner->retry_at = 0;
        subtract_passes(idle, &scanner->running);
        add_pass(scanner, idle);
    }
    advance(scanner);
}

void scanner_resume(struct scanner *scanner)
{
    g_autoptr(GArray) owed = holding_keys(scanner->steward->holding, 0, TENURE_SCANNED);
    bool goes_on = follower_has_oplog(scanner->steward->follower) &&
                   !scanner->steward->catalog->totals.holding;

    key_sets_unite(owed, scanner->unsure);
    g_array_set_size(scanner->unsure, 0);
    scanner->heard_at = loop_now();
    scanner_owe(scanner, goes_on ? owed : NULL);
}

void scanner_suspend(struct scanner *scanner)
{
    while (scanner->running.length > 0)
        postpone(scanner->running.head->data);
    timer_stop(&scanner->timer);
}

void scanner_want_details_of(struct scanner *scanner, const GArray *keys, bool only_missed)
{
    g_autoptr(GArray) held = held_of(scanner, keys);
    g_autoptr(GArray) missed = key_ranges_common(held, scanner->details_missed);

    key_sets_unite(scanner->details_wanted, only_missed ? missed : held);
}

void scanner_want_details(struct scanner *scanner)
{
    scanner_want_details_of(scanner, NULL, false);
}

uint64_t scanner_await_needed(struct scanner *scanner)
{
    scanner->awaited = scanner->scans.begun;
    return scanner->awaited;
}

uint64_t scanner_await(struct scanner *scanner)
{
    scanner_request(scanner, NULL);
    return scanner_await_needed(scanner);
}

void scanner_take(struct scanner *scanner, const struct key_range *range)
{
    g_autoptr(GArray) keys = key_set_of(range);

    scanner_owe(scanner, keys);
}

void scanner_give_up(struct scanner *scanner, const struct key_range *range)
{
    g_autoptr(GArray) keys = key_set_of(range);

    for (const GList *link = scanner->running.head; link; link = link->next) {
        key_ranges_remove(((struct pass *)link->data)->keys, range);
        key_ranges_remove(((struct pass *)link->data)->unsure, range);
    }
    for (const GList *link = scanner->pending.head; link; link = link->next)
        key_ranges_remove(((struct pass *)link->data)->keys, range);
    key_ranges_remove(scanner->unsure, range);
    key_ranges_remove(scanner->details_wanted, range);
    key_ranges_remove(scanner->details_missed, range);
    scan_failures_replace(scanner, keys, NULL);
    store_bookmark(scanner);
    advance(scanner);
}

static bool has_ignored_failures(const struct scanner *scanner)
{
    for (const GList *link = scanner->running.head; link; link = link->next) {
        if (scan_has_ignored_failures(((const struct pass *)link->data)->scan))
            return true;
    }
    return scanner->ignored_failures;
}

void scanner_tasks_changed(struct scanner *scanner)
{
    const struct follower *follower = scanner->steward->follower;
    /* To list a bucket again from its start is dear. */
    bool is_listing = scanner->running.length > 0 && scanner->steward->store->is_flat;
    bool may_be_stale = follower_is_following(follower) && !follower_sees_all(follower) &&
                        !follower_has_oplog(follower);

    if ((may_be_stale && !is_listing) || has_ignored_failures(scanner))
        scanner_request(scanner, NULL);
}

bool scanner_is_busy(const struct scanner *scanner)
{
    return scanner->running.length > 0 || scanner->pending.length > 0 ||
           !follower_is_following(scanner->steward->follower);
}

struct scanner *scanner_new(struct steward *steward)
{
    struct scanner *scanner = g_new0(struct scanner, 1);
    uint64_t now = loop_wall_clock_seconds();

    scanner->steward = steward;
    scanner->unsure = bookmark_read_scans(steward->catalog, &scanner->last_scan);
    scanner->rested_since = loop_now();
    if (scanner->last_scan != 0 && scanner->last_scan < now)
        scanner->rested_since -= SECONDS(now - scanner->last_scan);
    scanner->details_wanted = key_ranges_new();
    scanner->details_missed = key_ranges_new();
    scanner->details_phase = loop_random();
    scanner->failed = key_ranges_new();
    scanner->failures = scan_failures_new();
    timer_init(&scanner->timer, steward->loop, expire, scanner);
    return scanner;
}

void scanner_free(struct scanner *scanner)
{
    timer_stop(&scanner->timer);
    g_queue_clear_full(&scanner->pending, pass_free);
    g_array_unref(scanner->unsure);
    g_array_unref(scanner->details_wanted);
    g_array_unref(scanner->details_missed);
    g_array_unref(scanner->failed);
    g_array_unref(scanner->failures);
    g_free(scanner);
}
