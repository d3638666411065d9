#include "controlplane/feed/scanner.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/feed/look.h"
#include "controlplane/feed/survey.h"
#include "controlplane/steward/health.h"
#include "controlplane/task/outflow.h"

#define SCAN_PAUSE SECONDS(300)
#define FAILURE_PAUSE_SHORTEST SECONDS(1)
#define FAILURE_PAUSE_LONGEST SECONDS(30)

enum {
    DIRECTORIES_PER_JOB = 32,
    /* Scanning again after a failure takes at most this fraction of the time. */
    FAILURE_DUTY_DIVISOR = 20,
};

/* Outlives its place in the scanner until its last job is back. */
struct scan {
    struct steward *steward;
    int64_t began;
    bool root_seen;
    GQueue unlisted;
    size_t jobs;
    uint64_t key_sum;
    bool sweeping;
    bool swept;
    char *swept_to;
    GArray *failures;
    uint64_t failures_cut;
};

struct survey_job {
    struct job job;
    struct scan *scan;
    uint64_t head;
    struct survey survey;
};

static void advance(struct scan *scan);

static void clear_failure(void *failure)
{
    g_free(((struct scan_failure *)failure)->key);
}

static GArray *failures_new(void)
{
    GArray *failures = g_array_new(false, false, sizeof(struct scan_failure));

    g_array_set_clear_func(failures, clear_failure);
    return failures;
}

static bool is_current(const struct scan *scan)
{
    return scan->steward->scanner->scan == scan;
}

static void scan_free(struct scan *scan)
{
    while (scan->unlisted.length > 0)
        unlisted_free(g_queue_pop_head(&scan->unlisted), scan->steward->store);
    g_array_unref(scan->failures);
    g_free(scan->swept_to);
    g_free(scan);
}

static void abandon(struct scanner *scanner)
{
    struct scan *scan = g_steal_pointer(&scanner->scan);

    if (scan && scan->jobs == 0)
        scan_free(scan);
}

static uint64_t failing_since(const struct scanner *scanner, const struct store_lookup *lookup)
{
    for (guint i = 0; i < scanner->failures->len; i++) {
        const struct scan_failure *known =
            &g_array_index(scanner->failures, struct scan_failure, i);

        if (strcmp(known->key, lookup->key) == 0)
            return known->since;
    }

    g_autofree char *key = text_escape(lookup->key);

    log_warning("store %s: cannot scan /%s: %s", scanner->steward->name, key,
                store_strerror(lookup->error));
    return loop_wall_clock_seconds();
}

static void add_failure(struct scan *scan, const struct store_lookup *lookup)
{
    health_note_error(scan->steward, lookup->error);
    if (!outflow_concerns(scan->steward->outflow, lookup->key))
        return;
    if (scan->failures->len == SCAN_FAILURES_MAX) {
        scan->failures_cut++;
        return;
    }

    struct scan_failure failure = {g_strdup(lookup->key), lookup->error,
                                   failing_since(scan->steward->scanner, lookup)};

    g_array_append_val(scan->failures, failure);
}

static void job_ended(void *context)
{
    struct scan *scan = context;

    scan->jobs--;
    if (is_current(scan))
        advance(scan);
    else if (scan->jobs == 0)
        scan_free(scan);
}

static void look_at(struct scan *scan, GPtrArray *keys)
{
    if (keys->len == 0)
        return;
    scan->jobs++;
    look_start(scan->steward, keys, job_ended, scan);
}

static void record_news(struct scan *scan, const struct survey_job *job)
{
    const GArray *news = job->survey.news;
    g_autoptr(GPtrArray) raced = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < news->len; i++) {
        const struct store_lookup *lookup = &g_array_index(news, struct store_lookup, i);

        if (lookup->error)
            add_failure(scan, lookup);
        else if (!look_record(scan->steward, lookup->key, &lookup->item, job->head))
            g_ptr_array_add(raced, g_strdup(lookup->key));
    }
    scan->key_sum += job->survey.key_sum;
    look_at(scan, raced);
    steward_sync_oplog(scan->steward);
}

static void run_survey(struct job *job)
{
    survey_run(&CONTAINER_OF(job, struct survey_job, job)->survey);
}

static void surveyed(struct job *done)
{
    g_autofree struct survey_job *job = CONTAINER_OF(done, struct survey_job, job);
    struct scan *scan = job->scan;

    while (job->survey.unlisted.length > 0)
        g_queue_push_head_link(&scan->unlisted, g_queue_pop_tail_link(&job->survey.unlisted));
    if (is_current(scan))
        record_news(scan, job);
    survey_clear(&job->survey);
    job_ended(scan);
}

static void start_survey(struct scan *scan)
{
    struct survey_job *job = g_new(struct survey_job, 1);
    size_t share = CLAMP(scan->unlisted.length / workers_default(), 1, DIRECTORIES_PER_JOB);

    /* Workers see only what is committed. */
    catalog_commit(scan->steward->catalog);
    job->scan = scan;
    job->head = scan->steward->catalog->totals.head;
    survey_init(&job->survey, scan->steward);
    job->survey.with_root = !scan->root_seen;
    scan->root_seen = true;
    while (share-- > 0)
        g_queue_push_tail_link(&job->survey.unlisted, g_queue_pop_head_link(&scan->unlisted));
    scan->jobs++;
    workers_submit(scan->steward->lookers, &job->job, run_survey, surveyed);
}

/* Finds what is gone by looking up every key that the catalog has. */
static void sweep_page(struct scan *scan)
{
    g_autoptr(GPtrArray) keys =
        catalog_list(scan->steward->catalog, "", scan->swept_to, STORE_PAGE_MAX);

    scan->swept = keys->len < STORE_PAGE_MAX;
    if (!scan->swept) {
        g_free(scan->swept_to);
        scan->swept_to = g_strdup(keys->pdata[keys->len - 1]);
    }
    look_at(scan, keys);
}

static int64_t pause_after(struct scanner *scanner, const struct scan *scan)
{
    if (scanner->awaited > scanner->scans.ended)
        return 0;
    if (scanner->failures->len == 0) {
        scanner->pause_after_failure = 0;
        return SCAN_PAUSE;
    }

    int64_t pause =
        back_off(&scanner->pause_after_failure, FAILURE_PAUSE_SHORTEST, FAILURE_PAUSE_LONGEST);

    return CLAMP((loop_now() - scan->began) * FAILURE_DUTY_DIVISOR, pause, SCAN_PAUSE);
}

static void finish(struct scan *scan)
{
    struct scanner *scanner = scan->steward->scanner;

    g_array_unref(scanner->failures);
    scanner->failures = g_array_ref(scan->failures);
    scanner->failures_cut = scan->failures_cut;
    scanner->last_scan = loop_wall_clock_seconds();
    scanner->scans.ended = scanner->scans.begun;
    timer_start(&scanner->timer, pause_after(scanner, scan));
    abandon(scanner);
    outflow_wake(scanner->steward->outflow);
}

static void advance(struct scan *scan)
{
    while (scan->unlisted.length > 0 && scan->jobs < workers_default())
        start_survey(scan);
    if (scan->jobs == 0 && !scan->sweeping) {
        scan->sweeping = true;
        scan->swept = scan->key_sum == scan->steward->catalog->totals.key_sum;
    }
    while (scan->sweeping && !scan->swept && scan->jobs < workers_default())
        sweep_page(scan);
    if (scan->jobs == 0)
        finish(scan);
}

static bool can_scan(const struct scanner *scanner)
{
    return scanner->steward->health.state == STORE_READY && !scanner->steward->stopping;
}

static void begin(void *context)
{
    struct scanner *scanner = context;

    abandon(scanner);
    timer_stop(&scanner->timer);
    if (!can_scan(scanner))
        return;

    struct scan *scan = g_new0(struct scan, 1);

    scan->steward = scanner->steward;
    scan->began = loop_now();
    scan->failures = failures_new();
    g_queue_push_head(&scan->unlisted, unlisted_new(""));
    scanner->scan = scan;
    scanner->scans.begun++;
    advance(scan);
}

/* Beginning again is never slower than finishing first, but it must not starve a waiter. */
void scanner_request(struct scanner *scanner)
{
    if (can_scan(scanner) && scanner->scan && scanner->awaited > scanner->scans.ended)
        scanner->awaited = rounds_ticket(&scanner->scans);
    else
        begin(scanner);
}

uint64_t scanner_await(struct scanner *scanner)
{
    uint64_t ticket = rounds_ticket(&scanner->scans);

    scanner_request(scanner);
    scanner->awaited = ticket;
    return ticket;
}

bool scanner_is_busy(const struct scanner *scanner)
{
    return scanner->scan || scanner->scans.ended < MAX(scanner->awaited, 1);
}

struct scanner *scanner_new(struct steward *steward)
{
    struct scanner *scanner = g_new0(struct scanner, 1);

    scanner->steward = steward;
    scanner->failures = failures_new();
    timer_init(&scanner->timer, steward->loop, begin, scanner);
    return scanner;
}

void scanner_free(struct scanner *scanner)
{
    timer_stop(&scanner->timer);
    g_array_unref(scanner->failures);
    g_free(scanner);
}
