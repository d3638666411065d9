#include "controlplane/feed/scan.h"

#include "controlplane/catalog/nodes.h"
#include "controlplane/feed/extent.h"
#include "controlplane/feed/follower.h"
#include "controlplane/feed/look.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/steward/census.h"
#include "controlplane/steward/holding.h"
#include "controlplane/store/key.h"
#include "controlplane/store/key_sets.h"
#include "controlplane/task/outflow.h"

#include <errno.h>

enum {
    DIRECTORIES_PER_JOB = 32,
    /* A subtree with more news than this is a backfill, and the rest of it is history. */
    LIVE_NEWS_MAX = 4096,
    /* Deletes are held when more than this many keys are gone, and more than half of them. */
    SUSPICIOUSLY_MANY = 1000,
};

enum scan_phase {
    SCAN_LISTING,
    SCAN_COUNTING, /* what is gone, before any of it is minted */
    SCAN_SWEEPING,
    SCAN_ENDING, /* the directories that went */
};

struct scan {
    struct steward *steward;
    struct feed_hold *feed;
    bool is_whole;
    struct extent *extent; /* if so */
    scan_done_fn *done;    /* NULL once it is abandoned; it lives until its last job is back */
    void *context;
    enum scan_phase phase;
    size_t jobs;
    unsigned flags;
    uint64_t news;
    struct scan_result result;

    struct detail_plan details;
    bool root_seen;
    bool has_failed_at_root;
    GQueue unlisted;
    uint64_t keys_before;
    uint64_t keys_listed;
    uint64_t keys_new;
    uint64_t key_sum;

    GQueue unswept; /* prefixes */
    char *swept_to;
    bool swept;
    bool began_holding;
    uint64_t gone;
    GPtrArray *last; /* directories that went */
};

struct survey_job {
    struct job job;
    struct scan *scan;
    struct survey survey;
};

static void advance(struct scan *scan);

static void clear_failure(void *failure)
{
    g_free(((struct scan_failure *)failure)->key);
}

GArray *scan_failures_new(void)
{
    GArray *failures = g_array_new(false, false, sizeof(struct scan_failure));

    g_array_set_clear_func(failures, clear_failure);
    return failures;
}

static void scan_free(struct scan *scan)
{
    while (scan->unlisted.length > 0)
        unlisted_free(g_queue_pop_head(&scan->unlisted), scan->steward->store);
    g_queue_clear_full(&scan->unswept, g_free);
    g_ptr_array_unref(scan->last);
    g_array_unref(scan->result.failures);
    feed_hold_release(scan->feed);
    g_clear_pointer(&scan->extent, extent_free);
    g_free(scan->swept_to);
    g_free(scan);
}

void scan_abandon(struct scan *scan)
{
    scan->done = NULL;
    if (scan->jobs == 0)
        scan_free(scan);
}

bool scan_has_ignored_failures(const struct scan *scan)
{
    return scan->result.failures_ignored > 0;
}

static void add_failure(struct scan *scan, const struct sighting *sighting)
{
    struct scan_result *result = &scan->result;

    scan->has_failed_at_root |= sighting->key[0] == '\0';
    if (!outflow_concerns(scan->steward->outflow, sighting->key)) {
        result->failures_ignored++;
    } else if (result->failures->len == SCAN_FAILURES_MAX) {
        result->failures_cut++;
    } else {
        struct scan_failure failure = {g_strdup(sighting->key), sighting->error, 0};

        g_array_append_val(result->failures, failure);
    }
}

/* A closed directory fails its listing, and then each of its keys. */
static bool is_in_closed_directory(const struct scan *scan, int error)
{
    return error == -EACCES && !scan->steward->store->is_flat && scan->result.failures->len > 0;
}

static bool is_failure_news(const struct scan *scan, int error)
{
    if (scan->phase == SCAN_LISTING)
        return true;
    return scan->phase != SCAN_COUNTING && !is_in_closed_directory(scan, error);
}

static bool consider(void *context, const struct sighting *sighting, const struct record *known)
{
    struct scan *scan = context;
    bool is_gone = !sighting->error && sighting->item.type == ITEM_ABSENT;

    if (!scan->done)
        return false;
    if (sighting->error && is_failure_news(scan, sighting->error))
        add_failure(scan, sighting);
    if (++scan->news > LIVE_NEWS_MAX)
        scan->flags &= ~(unsigned)RECORD_LIVE;
    scan->keys_new += !sighting->error && known->item.type == ITEM_ABSENT;
    if (scan->phase == SCAN_COUNTING) {
        /* The sweep may yet find it gone. */
        scan->gone +=
            is_gone || (sighting->error && !is_in_closed_directory(scan, sighting->error));
        return false;
    }
    if (sighting->error || nodes_same(&known->item, &sighting->item))
        return true;
    if (sighting->item.type == ITEM_DIRECTORY && scan->phase != SCAN_LISTING)
        g_queue_push_tail(&scan->unlisted, unlisted_new(sighting->key));
    if (known->item.type != ITEM_DIRECTORY || scan->phase == SCAN_ENDING)
        return true;
    if (scan->phase == SCAN_LISTING && !scan->is_whole)
        g_queue_push_tail(&scan->unswept, g_strconcat(sighting->key, "/", NULL));
    if (sighting->item.type == ITEM_DIRECTORY)
        return true;
    g_ptr_array_add(scan->last, g_strdup(sighting->key));
    /* If it went before the feed began, and comes back, nothing else says that its keys did too. */
    if (scan->is_whole && scan->phase == SCAN_SWEEPING)
        g_queue_push_tail(&scan->unlisted, unlisted_new(sighting->key));
    return false;
}

static void job_ended(void *context)
{
    struct scan *scan = context;

    scan->jobs--;
    if (scan->done)
        advance(scan);
    else if (scan->jobs == 0)
        scan_free(scan);
}

static struct look_plan plan_of(struct scan *scan)
{
    return (struct look_plan){
        .flags = scan->flags,
        .all_names = !scan->is_whole,
        .consider = consider,
        .done = job_ended,
        .context = scan,
        .is_sweep = scan->phase != SCAN_LISTING,
        .keeps_order = scan->phase == SCAN_ENDING,
    };
}

static void look_at(struct scan *scan, GPtrArray *keys)
{
    if (keys->len == 0)
        return;
    scan->jobs++;
    look_start(scan->steward, keys, plan_of(scan));
}

static bool is_partial(const struct scan *scan)
{
    return scan->extent && scan->extent->is_partial;
}

static void run_survey(struct job *job)
{
    survey_run(&CONTAINER_OF(job, struct survey_job, job)->survey);
}

static void surveyed(struct job *done)
{
    g_autofree struct survey_job *job = CONTAINER_OF(done, struct survey_job, job);
    g_autoptr(GPtrArray) again = g_ptr_array_new_with_free_func(g_free);
    struct scan *scan = job->scan;
    struct look_plan plan = plan_of(scan);

    while (job->survey.unlisted.length > 0)
        g_queue_push_head_link(&scan->unlisted, g_queue_pop_tail_link(&job->survey.unlisted));
    scan->keys_listed += job->survey.key_count;
    scan->key_sum += job->survey.key_sum;
    if (job->survey.front && scan->steward->census)
        census_note_front(scan->steward->census, job->survey.front);
    g_clear_pointer(&job->survey.keys, g_array_unref);
    look_mint(&job->survey.sightings, &plan, again);
    look_at(scan, again);
    sightings_clear(&job->survey.sightings);
    job_ended(scan);
}

static void start_survey(struct scan *scan)
{
    struct steward *steward = scan->steward;
    struct survey_job *job = g_new0(struct survey_job, 1);
    size_t share =
        CLAMP(scan->unlisted.length / steward_workers(scan->steward), 1, DIRECTORIES_PER_JOB);

    job->scan = scan;
    job->survey.feed = feed_hold_feed(scan->feed);
    job->survey.with_root = scan->is_whole && !scan->root_seen && !steward->store->is_flat;
    job->survey.details = scan->details;
    job->survey.keys = is_partial(scan) ? key_ranges_copy(scan->extent->keys) : NULL;
    sightings_init(&job->survey.sightings, steward, !scan->is_whole);
    scan->root_seen = true;
    while (share-- > 0) {
        if (is_partial(scan) && !extent_trim(scan->extent, g_queue_peek_head(&scan->unlisted)))
            unlisted_free(g_queue_pop_head(&scan->unlisted), steward->store);
        else
            g_queue_push_tail_link(&job->survey.unlisted, g_queue_pop_head_link(&scan->unlisted));
    }
    scan->jobs++;
    workers_submit(scan->flags & RECORD_LIVE ? steward->followers : steward->lookers, &job->job,
                   run_survey, surveyed);
}

static void sweep_page(struct scan *scan)
{
    g_autoptr(GPtrArray) keys = catalog_list(
        scan->steward->catalog, g_queue_peek_head(&scan->unswept), scan->swept_to, STORE_PAGE_MAX);

    g_clear_pointer(&scan->swept_to, g_free);
    if (keys->len < STORE_PAGE_MAX)
        g_free(g_queue_pop_head(&scan->unswept));
    else
        scan->swept_to = g_strdup(keys->pdata[keys->len - 1]);
    look_at(scan, keys);
}

static void sweep_extent(struct scan *scan)
{
    GPtrArray *keys;

    while (scan->jobs < steward_workers(scan->steward) &&
           (keys = extent_next_to_sweep(scan->extent))) {
        look_at(scan, keys);
        g_ptr_array_unref(keys);
    }
}

/* A page at a time, and from the end, so that children go before their parents. */
static void end_directories(struct scan *scan)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);

    while (scan->last->len > 0 && keys->len < STORE_PAGE_MAX)
        g_ptr_array_add(keys, g_ptr_array_steal_index(scan->last, scan->last->len - 1));
    look_at(scan, keys);
}

bool scan_is_suspicious(uint64_t gone, uint64_t of)
{
    return gone > SUSPICIOUSLY_MANY && gone > of / 2;
}

static bool is_suspicious(const struct scan *scan, uint64_t gone)
{
    return scan_is_suspicious(gone, scan->keys_before);
}

/* A sweep that is cut short leaves too few to look suspicious, so the next one must be told. */
static void note_holding(struct scan *scan, bool holding)
{
    struct catalog *catalog = scan->steward->catalog;

    if (!scan->is_whole || catalog->totals.holding == holding)
        return;
    if (holding || scan->began_holding || extent_is_all_held(scan->extent)) {
        scan->began_holding = holding;
        catalog->totals.holding = holding;
        catalog->totals_changed = true;
    }
}

/* Many keys that may have gone unseen are a whole scan's, which can hold their deletes. */
static bool is_too_much_to_sweep(const struct scan *scan)
{
    const struct steward *steward = scan->steward;
    size_t keys = 0;

    if (scan->is_whole || (follower_sees_all(steward->follower) &&
                           !scanner_is_busy(steward->scanner) && !steward->catalog->totals.holding))
        return false;
    for (const GList *link = scan->unswept.head; link && keys <= SUSPICIOUSLY_MANY;
         link = link->next) {
        g_autoptr(GPtrArray) beneath =
            catalog_list(steward->catalog, link->data, NULL, SUSPICIOUSLY_MANY + 1);

        keys += beneath->len;
    }
    return keys > SUSPICIOUSLY_MANY;
}

static bool needs_tally(const struct scan *scan)
{
    return scan->phase == SCAN_LISTING && is_partial(scan) && !scan->extent->was_unknown;
}

/* Has the catalog's keys looked up, unless the listing had just those. Returns whether to count. */
static bool plan_sweep(struct scan *scan)
{
    const struct catalog_totals *totals = &scan->steward->catalog->totals;
    struct extent *extent = scan->extent;
    struct tally known =
        extent->is_partial ? extent->tally : (struct tally){totals->keys, totals->key_sum};

    if (extent->was_unknown ||
        (extent->is_partial && scan->phase == SCAN_COUNTING && scan->gone == 0))
        return false;
    if (scan->key_sum != known.key_sum && extent->is_partial)
        extent_begin_sweep(extent);
    else if (scan->key_sum != known.key_sum)
        g_queue_push_tail(&scan->unswept, g_strdup(""));
    if (scan->phase != SCAN_LISTING || scan->steward->losses)
        return false;
    if (extent->is_partial)
        scan->keys_before = known.keys - MIN(scan->keys_new, known.keys);
    return is_suspicious(scan, known.keys - MIN(scan->keys_listed, known.keys));
}

static void begin_next_phase(struct scan *scan)
{
    const struct catalog_totals *totals = &scan->steward->catalog->totals;

    if (scan->phase == SCAN_SWEEPING) {
        scan->phase = SCAN_ENDING;
        scan->swept = true;
        g_ptr_array_sort(scan->last, key_compare_pointed);
        return;
    }
    if (is_too_much_to_sweep(scan)) {
        scan->result.needs_whole_scan = true;
        g_queue_clear_full(&scan->unswept, g_free);
        g_ptr_array_set_size(scan->last, 0);
    }
    if (scan->is_whole && !scan->swept && plan_sweep(scan)) {
        scan->phase = SCAN_COUNTING;
        return;
    }
    if (scan->steward->losses) {
        scan->flags |= RECORD_HELD; /* until the whole site has counted them */
    } else if (is_suspicious(scan, scan->gone) || (scan->is_whole && totals->holding)) {
        scan->flags |= RECORD_HELD;
        note_holding(scan, true);
    }
    scan->phase = SCAN_SWEEPING;
}

static void start_jobs(struct scan *scan)
{
    if (scan->phase == SCAN_ENDING) {
        if (scan->jobs == 0)
            end_directories(scan);
    } else if (scan->phase == SCAN_LISTING) {
        if (scan->extent)
            extent_plan_again(scan->extent, &scan->unlisted);
        while (scan->unlisted.length > 0 && scan->jobs < steward_workers(scan->steward))
            start_survey(scan);
    } else if (is_partial(scan)) {
        sweep_extent(scan);
    } else {
        while (scan->unswept.length > 0 && scan->jobs < steward_workers(scan->steward))
            sweep_page(scan);
    }
}

/* A sweep would then ask a failing server for most of its keys. */
static bool has_lost_listing(const struct scan *scan)
{
    return scan->phase == SCAN_LISTING && scan->steward->store->is_flat && scan->has_failed_at_root;
}

static void advance(struct scan *scan)
{
    for (start_jobs(scan); scan->jobs == 0; start_jobs(scan)) {
        /* A directory that came during the sweep is news to nobody else any more. */
        if (scan->phase == SCAN_ENDING && scan->unlisted.length > 0) {
            scan->phase = SCAN_LISTING;
            continue;
        }
        if (scan->phase == SCAN_ENDING || has_lost_listing(scan)) {
            if (scan->phase == SCAN_ENDING)
                note_holding(scan, false);
            if (scan->phase == SCAN_ENDING && scan->is_whole)
                holding_mark(scan->steward->holding, scan->extent->keys, TENURE_SCANNED);
            scan->done(scan->context, &scan->result);
            scan_free(scan);
            return;
        }
        if (needs_tally(scan) && extent_go_on_tallying(scan->extent, job_ended, scan)) {
            scan->jobs++;
            return;
        }
        begin_next_phase(scan);
    }
}

/* A look at nothing, so that `done` never runs before the caller has the scan. */
static struct scan *begin(struct scan *scan)
{
    start_jobs(scan);
    if (scan->jobs == 0) {
        g_autoptr(GPtrArray) none = g_ptr_array_new();

        scan->jobs++;
        look_start(scan->steward, none, plan_of(scan));
    }
    return scan;
}

static struct scan *scan_new(struct steward *steward, scan_done_fn *done, void *context)
{
    struct scan *scan = g_new0(struct scan, 1);

    scan->steward = steward;
    scan->feed = follower_hold_feed(steward->follower);
    scan->done = done;
    scan->context = context;
    scan->result.failures = scan_failures_new();
    scan->last = g_ptr_array_new_with_free_func(g_free);
    return scan;
}

struct scan *scan_ranges(struct steward *steward, const GArray *keys,
                         const struct detail_plan *details, scan_done_fn *done, void *context)
{
    struct scan *scan = scan_new(steward, done, context);
    g_autoptr(GArray) unscanned = holding_keys(steward->holding, 0, TENURE_SCANNED);

    scan->extent = extent_new(steward, keys, &scan->unlisted);
    scan->is_whole = true;
    scan->details = *details;
    if (!steward->catalog->totals.scanned || key_sets_overlap(unscanned, scan->extent->keys))
        scan->flags = RECORD_ORIGINAL;
    scan->keys_before = steward->catalog->totals.keys;
    return begin(scan);
}

/* Then the parent's sweep covers it. To sweep each level would cost the square of the depth. */
static bool has_parent_in(GHashTable *keys, const char *key)
{
    g_autofree char *parent = g_strdup(key);

    return key_to_parent(parent) && parent[0] != '\0' && g_hash_table_contains(keys, parent);
}

struct scan *scan_subtrees(struct steward *steward, GHashTable *came, GHashTable *went,
                           scan_done_fn *done, void *context)
{
    struct scan *scan = scan_new(steward, done, context);

    scan->flags = RECORD_LIVE;
    GHashTableIter directories;
    void *key;

    for (g_hash_table_iter_init(&directories, came);
         g_hash_table_iter_next(&directories, &key, NULL);)
        g_queue_push_tail(&scan->unlisted, unlisted_new(key));
    for (g_hash_table_iter_init(&directories, went);
         g_hash_table_iter_next(&directories, &key, NULL);) {
        if (!has_parent_in(went, key))
            g_queue_push_tail(&scan->unswept, g_strconcat(key, "/", NULL));
        g_ptr_array_add(scan->last, g_strdup(key));
    }
    return begin(scan);
}
