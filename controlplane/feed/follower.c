#include "controlplane/feed/follower.h"

#include "controlplane/catalog/nodes.h"
#include "controlplane/config/entry.h"
#include "controlplane/feed/look.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/steward/events.h"
#include "controlplane/steward/health.h"
#include "controlplane/task/outflow.h"

/*
 * After a look, hints gather for this long for each key that it had. A lone change never waits, and
 * above 10,000 a second the batches grow until the longest pause is reached.
 */
#define GATHER_PER_KEY 100
#define GATHER_LONGEST MILLISECONDS(100)

enum {
    KEYS_PER_LOOK = 4096,
    GATHER_FROM = 8,
    /* Past this a scan is cheaper than the memory. */
    BACKLOG_MAX = 256 * 1024,
};

struct feed_hold {
    struct job job;
    struct follower *follower;
    struct feed *feed;
    unsigned references;
};

/* From the feed's thread. */
struct word {
    struct errand errand;
    struct follower *follower;
    GPtrArray *keys;
    uint64_t ticket; /* with no keys: a flush; or, if 0, a gap */
    bool overflow;
};

struct follower {
    struct steward *steward;
    struct store_config *store;
    struct feed_hold *hold; /* NULL unless it is following */
    bool opening;
    uint64_t overflows;
    uint64_t doubts; /* the feed's, that a scan has been asked for */

    struct feed_counts counts;

    struct glances *glances; /* while it follows a flat store, in place of these four: */
    GQueue words;
    size_t backlog;
    struct look *look;
    struct timer gathering;

    /* Directories that are hinted as a whole wait for the next scan of subtrees. */
    GHashTable *came;
    GHashTable *went;
    uint64_t sweep_ticket; /* the flush that it waits for, or 0 */
    struct scan *scan;

    /* A flush passes each of these in turn. */
    uint64_t asked;
    uint64_t looked_at;
    uint64_t scanning;
    uint64_t flushed;
};

static void advance(struct follower *follower);

static bool should_follow(const struct follower *follower)
{
    return follower->steward->health.state == STORE_READY && !follower->steward->stopping;
}

bool follower_is_following(const struct follower *follower)
{
    return follower->hold != NULL;
}

struct feed_state follower_state(const struct follower *follower, uint64_t *overflows)
{
    *overflows = follower->overflows;
    return follower->hold ? feed_state(follower->hold->feed) : (struct feed_state){.name = "scan"};
}

bool follower_sees_all(const struct follower *follower)
{
    uint64_t overflows;
    struct feed_state state = follower_state(follower, &overflows);

    g_free(state.reason);
    return state.sees_all;
}

bool follower_is_live(const struct follower *follower)
{
    uint64_t overflows;
    struct feed_state state = follower_state(follower, &overflows);

    g_free(state.reason);
    return state.is_live;
}

const struct feed_counts *follower_counts(const struct follower *follower)
{
    return &follower->counts;
}

static size_t backlog_of(const struct follower *follower)
{
    return follower->glances ? glances_backlog(follower->glances) : follower->backlog;
}

bool follower_is_busy(const struct follower *follower)
{
    return follower->look || follower->scan || backlog_of(follower) > 0 ||
           follower->sweep_ticket != 0 || g_hash_table_size(follower->came) > 0;
}

static void announce_flush(const struct follower *follower)
{
    if (follower->steward->inflow)
        inflow_feed_flushed(follower->steward->inflow);
    outflow_wake(follower->steward->outflow);
}

static void note_missed_details(struct scanner *scanner)
{
    scanner->details_missed = rounds_ticket(&scanner->scans);
}

static void mend_gap(struct follower *follower, bool overflow)
{
    struct steward *steward = follower->steward;

    follower->overflows += overflow;
    if (overflow)
        event_emit(steward, &(struct event_fields){.event = "overflow"});
    /* The feed may have begun to count anew. */
    follower->doubts = 0;
    /* A directory may have gone and come back. What was seen meanwhile would undo the scan. */
    g_clear_pointer(&follower->look, look_cancel);
    g_clear_pointer(&follower->scan, scan_abandon);
    health_check(steward);
    note_missed_details(steward->scanner);
    scanner_await(steward->scanner);
    advance(follower);
}

static void subtrees_scanned(void *context, const struct scan_result *result)
{
    struct follower *follower = context;

    follower->scan = NULL;
    follower->flushed = follower->scanning;
    /* A whole scan keeps failures, and tries them again. */
    if (result->failures->len > 0 || result->needs_whole_scan)
        scanner_await(follower->steward->scanner);
    follower->steward->scanner->ignored_failures |= result->failures_ignored > 0;
    announce_flush(follower);
    advance(follower);
}

static void scan_hinted_directories(struct follower *follower)
{
    /* A directory can be found gone before the hint of where it went has been heard. */
    if (g_hash_table_size(follower->went) > 0 && follower->sweep_ticket == 0)
        follower->sweep_ticket = follower_flush(follower);
    if (follower->looked_at < follower->sweep_ticket)
        return;
    follower->sweep_ticket = 0;
    follower->scanning = follower->looked_at;
    if (g_hash_table_size(follower->came) > 0 || g_hash_table_size(follower->went) > 0) {
        follower->scan = scan_subtrees(follower->steward, follower->came, follower->went,
                                       subtrees_scanned, follower);
        g_hash_table_remove_all(follower->came);
        g_hash_table_remove_all(follower->went);
    } else if (follower->flushed < follower->scanning) {
        follower->flushed = follower->scanning;
        announce_flush(follower);
    }
}

static void look_failed(void *context, const char *key)
{
    struct follower *follower = context;

    if (outflow_concerns(follower->steward->outflow, key))
        scanner_await(follower->steward->scanner);
}

/* A directory that went is minted last, when its keys have been sought under their new names. */
static bool consider(void *context, const struct sighting *sighting, const struct record *known)
{
    struct follower *follower = context;

    if (sighting->error) {
        look_failed(follower, sighting->key);
        return false;
    }
    if (nodes_same(&known->item, &sighting->item))
        return true;
    if (sighting->item.type != ITEM_ABSENT)
        feed_seen(follower->hold->feed, sighting->key);
    /* It may have been moved into a directory that is yet to be listed. */
    if (sighting->item.type == ITEM_ABSENT &&
        (follower->scan || g_hash_table_size(follower->came) > 0) &&
        g_hash_table_size(follower->went) < KEYS_PER_LOOK) {
        g_hash_table_add(follower->went, g_strdup(sighting->key));
        return false;
    }
    if (sighting->item.type == ITEM_DIRECTORY)
        g_hash_table_add(follower->came, g_strdup(sighting->key));
    if (known->item.type == ITEM_DIRECTORY)
        g_hash_table_add(follower->went, g_strdup(sighting->key));
    return known->item.type != ITEM_DIRECTORY || sighting->item.type == ITEM_DIRECTORY;
}

static void looked(void *context)
{
    struct follower *follower = context;

    follower->look = NULL;
    advance(follower);
}

static void word_free(void *data)
{
    struct word *word = data;

    g_clear_pointer(&word->keys, g_ptr_array_unref);
    g_free(word);
}

static void look_at_hints(struct follower *follower)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    struct word *word;

    while ((word = g_queue_peek_head(&follower->words)) && keys->len < KEYS_PER_LOOK) {
        if (!word->keys && keys->len > 0)
            break;
        for (guint i = 0; word->keys && i < word->keys->len; i++)
            g_ptr_array_add(keys, g_strdup(word->keys->pdata[i]));
        follower->looked_at = MAX(follower->looked_at, word->ticket);
        word_free(g_queue_pop_head(&follower->words));
    }
    follower->backlog -= keys->len;
    if (keys->len >= GATHER_FROM && follower->words.length == 0)
        timer_start(&follower->gathering, MIN((int64_t)keys->len * GATHER_PER_KEY, GATHER_LONGEST));
    if (keys->len > 0) {
        follower->look = look_start(
            follower->steward, keys,
            (struct look_plan){RECORD_LIVE, true, consider, looked, .context = follower});
    }
}

/* One look at a time, so that a rename's new key is minted before its old one is missed. */
static void advance(struct follower *follower)
{
    if (!follower->look && (!follower->gathering.place || follower->looked_at < follower->asked))
        look_at_hints(follower);
    if (!follower->scan)
        scan_hinted_directories(follower);
}

static void gathered(void *follower)
{
    advance(follower);
}

static void glances_passed(void *context, uint64_t ticket)
{
    struct follower *follower = context;

    follower->looked_at = MAX(follower->looked_at, ticket);
    advance(follower);
}

struct feed *follower_feed_with_room(const struct follower *follower)
{
    return follower->glances && backlog_of(follower) <= BACKLOG_MAX ? follower->hold->feed : NULL;
}

void follower_look(struct follower *follower, const GPtrArray *keys, glanced_fn *done,
                   void *context)
{
    glances_add(follower->glances, keys, done, context);
}

static void hear(struct errand *errand)
{
    struct word *word = CONTAINER_OF(errand, struct word, errand);
    struct follower *follower = word->follower;
    bool is_too_much = word->keys && backlog_of(follower) > BACKLOG_MAX;

    if (follower->hold && (is_too_much || (!word->keys && word->ticket == 0))) {
        mend_gap(follower, is_too_much || word->overflow);
    } else if (follower->glances && !word->keys) {
        glances_mark(follower->glances, word->ticket);
    } else if (follower->glances) {
        glances_add(follower->glances, word->keys, NULL, NULL);
    } else if (follower->hold) {
        follower->backlog += word->keys ? word->keys->len : 0;
        g_queue_push_tail(&follower->words, word);
        advance(follower);
        return;
    }
    word_free(word);
}

static void tell(struct word word)
{
    struct word *posted = g_memdup2(&word, sizeof(word));

    posted->errand.run = hear;
    loop_post(word.follower->steward->loop, &posted->errand);
}

static void on_hint(void *context, GPtrArray *keys)
{
    tell((struct word){.follower = context, .keys = keys});
}

static void on_gap(void *context, bool overflow)
{
    tell((struct word){.follower = context, .overflow = overflow});
}

static void on_flushed(void *context, uint64_t ticket)
{
    tell((struct word){.follower = context, .ticket = ticket});
}

void follower_hint_all(struct follower *follower, GPtrArray *keys)
{
    on_hint(follower, keys);
}

void follower_hint(struct follower *follower, const char *key)
{
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(keys, g_strdup(key));
    follower_hint_all(follower, keys);
}

void follower_adopt_directory(struct follower *follower, const char *key)
{
    if (follower->hold)
        g_hash_table_add(follower->came, g_strdup(key));
}

void follower_sweep_directory(struct follower *follower, const char *key)
{
    if (follower->hold)
        g_hash_table_add(follower->went, g_strdup(key));
}

uint64_t follower_flush(struct follower *follower)
{
    follower->asked++;
    if (follower->hold)
        feed_flush(follower->hold->feed, follower->asked);
    return follower->asked;
}

bool follower_has_flushed(const struct follower *follower, uint64_t ticket)
{
    return follower->flushed >= ticket;
}

uint64_t follower_await_scan(struct follower *follower)
{
    struct scanner *scanner = follower->steward->scanner;

    uint64_t overflows;
    struct feed_state state = follower_state(follower, &overflows);
    /* In a writable store a ctime that is found late would clash with another site's change. */
    uint64_t doubts = state.doubts + (follower->steward->inflow ? state.stirs : 0);
    bool must_scan = !state.sees_all || doubts != follower->doubts || scanner->failures->len > 0;

    g_free(state.reason);
    follower->doubts = doubts;
    if (!state.is_live || scanner->details_needed < scanner->details_missed)
        scanner_want_details(scanner);
    return must_scan ? scanner_await(scanner) : scanner_await_needed(scanner);
}

struct feed_hold *follower_hold_feed(struct follower *follower)
{
    follower->hold->references++;
    return follower->hold;
}

struct feed *feed_hold_feed(const struct feed_hold *hold)
{
    return hold->feed;
}

static void close_feed(struct job *job)
{
    feed_close(CONTAINER_OF(job, struct feed_hold, job)->feed);
}

static void feed_closed(struct job *job)
{
    g_free(CONTAINER_OF(job, struct feed_hold, job));
}

void feed_hold_release(struct feed_hold *hold)
{
    if (--hold->references == 0)
        workers_submit(hold->follower->steward->upkeep, &hold->job, close_feed, feed_closed);
}

static void open_feed(struct job *job)
{
    struct feed_hold *hold = CONTAINER_OF(job, struct feed_hold, job);
    struct follower *follower = hold->follower;

    hold->feed =
        feed_open(follower->store, (struct feed_listener){on_hint, on_gap, on_flushed, follower,
                                                          .counts = &follower->counts});
}

/* What the feed said before now is dropped, and the scan makes up for it. */
static void feed_opened(struct job *job)
{
    struct feed_hold *hold = CONTAINER_OF(job, struct feed_hold, job);
    struct follower *follower = hold->follower;

    follower->opening = false;
    if (!should_follow(follower)) {
        feed_hold_release(hold);
        return;
    }
    follower->hold = hold;
    if (follower->steward->store->is_flat)
        follower->glances = glances_new(
            follower->steward, (struct glances_listener){look_failed, glances_passed, follower});
    follower->doubts = 0;
    note_missed_details(follower->steward->scanner);
    scanner_request(follower->steward->scanner);
    follower->flushed = follower->scanning = follower->looked_at = follower->asked;
    announce_flush(follower);
}

static void stop_following(struct follower *follower)
{
    g_clear_pointer(&follower->look, look_cancel);
    g_clear_pointer(&follower->scan, scan_abandon);
    g_clear_pointer(&follower->glances, glances_free);
    g_queue_clear_full(&follower->words, word_free);
    follower->backlog = follower->sweep_ticket = 0;
    timer_stop(&follower->gathering);

    g_hash_table_remove_all(follower->came);
    g_hash_table_remove_all(follower->went);
    g_clear_pointer(&follower->hold, feed_hold_release);
    scanner_request(follower->steward->scanner);
}

void follower_store_changed(struct follower *follower)
{
    if (!should_follow(follower)) {
        stop_following(follower);
    } else if (!follower->hold && !follower->opening) {
        struct feed_hold *hold = g_new0(struct feed_hold, 1);

        hold->follower = follower;
        hold->references = 1;
        follower->opening = true;
        workers_submit(follower->steward->upkeep, &hold->job, open_feed, feed_opened);
    }
}

struct follower *follower_new(struct steward *steward, const struct store_config *store)
{
    struct follower *follower = g_new0(struct follower, 1);

    follower->steward = steward;
    follower->store = entry_copy(&store_entries, store);
    timer_init(&follower->gathering, steward->loop, gathered, follower);
    follower->came = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    follower->went = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    return follower;
}

void follower_free(struct follower *follower)
{

    g_hash_table_unref(follower->went);
    g_hash_table_unref(follower->came);
    store_entries.free(follower->store);
    g_free(follower);
}
