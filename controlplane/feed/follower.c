#include "controlplane/feed/follower.h"

#include "controlplane/catalog/nodes.h"
#include "controlplane/config/entry.h"
#include "controlplane/feed/look.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/steward/events.h"
#include "controlplane/steward/health.h"
#include "controlplane/store/key_sets.h"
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
    HINTS_IN_MEMORY_MAX = 256 * 1024,
};

struct word {
    struct errand errand;
    struct follower *follower;
    GPtrArray *keys;
    uint64_t ticket; /* with no keys: a flush */
};

struct follower {
    struct steward *steward;
    struct store_config *store;
    struct feed_hold *hold; /* NULL unless it is following */
    bool opening;
    bool has_oplog;
    uint64_t overflows;
    uint64_t doubts; /* the feed's, that a scan has been asked for */

    struct feed_counts counts;

    struct backlog *backlog; /* of a flat store */
    struct glances *glances; /* while it follows a flat store, in place of these four: */
    GQueue words;
    size_t keys_in_words;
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
    return follower->hold ? feed_state(feed_hold_feed(follower->hold))
                          : (struct feed_state){.name = "scan"};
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

bool follower_has_oplog(const struct follower *follower)
{
    return follower->has_oplog;
}

struct backlog_size follower_backlog(const struct follower *follower)
{
    return follower->backlog ? backlog_size(follower->backlog) : (struct backlog_size){0};
}

const struct feed_counts *follower_counts(const struct follower *follower)
{
    return &follower->counts;
}

static size_t hints_in_memory(const struct follower *follower)
{
    return follower->glances ? glances_backlog(follower->glances) : follower->keys_in_words;
}

bool follower_is_busy(const struct follower *follower)
{
    return follower->look || follower->scan || hints_in_memory(follower) > 0 ||
           follower->sweep_ticket != 0 || g_hash_table_size(follower->came) > 0 ||
           (follower->backlog && !backlog_is_empty(follower->backlog));
}

static void announce_flush(const struct follower *follower)
{
    if (follower->steward->inflow)
        inflow_feed_flushed(follower->steward->inflow);
    outflow_wake(follower->steward->outflow);
}

static void mend_gap(void *context, bool overflow)
{
    struct follower *follower = context;
    struct steward *steward = follower->steward;

    /* An outside oplog will not say it again. */
    if (!follower->hold) {
        scanner_owe(steward->scanner, NULL);
        return;
    }
    follower->overflows += overflow;
    if (overflow)
        event_emit(steward, &(struct event_fields){.event = "overflow"});
    /* The feed may have begun to count anew. */
    follower->doubts = 0;
    /* A directory may have gone and come back. What was seen meanwhile would undo the scan. */
    g_clear_pointer(&follower->look, look_cancel);
    g_clear_pointer(&follower->scan, scan_abandon);
    health_check(steward);
    scanner_owe(steward->scanner, NULL);
    scanner_await_needed(steward->scanner);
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

/* A scan keeps failures, reports them and tries them again. */
static void look_failed(void *context, const char *key)
{
    struct follower *follower = context;
    struct scanner *scanner = follower->steward->scanner;
    bool matters = outflow_concerns(follower->steward->outflow, key);
    g_autoptr(GArray) keys = follower->has_oplog ? key_set_around(key) : NULL;

    if (keys && !matters) {
        scanner_ignore_failure(scanner, keys);
    } else if (keys) {
        scanner_owe(scanner, keys);
        scanner_await_needed(scanner);
    } else if (matters) {
        scanner_await(scanner);
    }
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
        feed_seen(feed_hold_feed(follower->hold), sighting->key);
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
    follower->keys_in_words -= keys->len;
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

static void backlog_passed(void *context, uint64_t ticket)
{
    glances_mark(((struct follower *)context)->glances, ticket);
}

struct feed *follower_feed_with_room(const struct follower *follower)
{
    return follower->glances && hints_in_memory(follower) <= HINTS_IN_MEMORY_MAX
               ? feed_hold_feed(follower->hold)
               : NULL;
}

void follower_look(struct follower *follower, const GPtrArray *keys, glanced_fn *done,
                   void *context)
{
    glances_add(follower->glances, keys,
                (struct glance_order){GLANCE_EXACT, .done = done, .context = context});
}

static void queue_word(struct follower *follower, struct word word)
{
    follower->keys_in_words += word.keys ? word.keys->len : 0;
    g_queue_push_tail(&follower->words, g_memdup2(&word, sizeof(word)));
    advance(follower);
}

/* Without a feed they are dropped, and the scan at its opening makes up for it. */
static void take_hints(void *context, GPtrArray *hinted)
{
    struct follower *follower = context;
    g_autoptr(GPtrArray) keys = hinted;

    if (follower->has_oplog)
        backlog_add(follower->backlog, keys, false);
    else if (follower->hold && hints_in_memory(follower) > HINTS_IN_MEMORY_MAX)
        mend_gap(follower, true);
    else if (follower->glances)
        follower_look(follower, keys, NULL, NULL);
    else if (follower->hold)
        queue_word(follower, (struct word){.keys = g_steal_pointer(&keys)});
}

static void take_batch(void *context, const struct feed_batch *batch)
{
    const struct follower *follower = context;

    backlog_yield(follower->backlog, batch->is_behind);
    backlog_add(follower->backlog, batch->keys, batch->is_doubted);
}

static void take_flush(void *context, uint64_t ticket)
{
    struct follower *follower = context;

    if (follower->glances)
        backlog_mark(follower->backlog, ticket);
    else if (follower->hold)
        queue_word(follower, (struct word){.ticket = ticket});
}

static void hear_own_hints(struct errand *errand)
{
    g_autofree struct word *word = CONTAINER_OF(errand, struct word, errand);

    take_hints(word->follower, word->keys);
}

void follower_hint_all(struct follower *follower, GPtrArray *keys)
{
    struct word *word = g_new(struct word, 1);

    *word = (struct word){{.run = hear_own_hints}, follower, .keys = keys};
    loop_post(follower->steward->loop, &word->errand);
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
        feed_flush(feed_hold_feed(follower->hold), follower->asked);
    return follower->asked;
}

bool follower_has_flushed(const struct follower *follower, uint64_t ticket)
{
    return follower->flushed >= ticket;
}

uint64_t follower_await_scan_within(struct follower *follower, const GArray *keys)
{
    struct scanner *scanner = follower->steward->scanner;

    uint64_t overflows;
    struct feed_state state = follower_state(follower, &overflows);
    /* In a writable store a ctime that is found late would clash with another site's change. */
    uint64_t doubts = state.doubts + (follower->steward->inflow ? state.stirs : 0);
    bool has_new_doubts = doubts != follower->doubts;

    g_free(state.reason);
    follower->doubts = doubts;
    scanner_want_details_of(scanner, keys, state.is_live);
    if (has_new_doubts)
        scanner_request(scanner, NULL);
    else if (!state.sees_all)
        scanner_request(scanner, keys);
    else if (scanner->failed->len > 0)
        scanner_request(scanner, scanner->failed);
    return scanner_await_needed(scanner);
}

uint64_t follower_await_scan(struct follower *follower)
{
    return follower_await_scan_within(follower, NULL);
}

struct feed_hold *follower_hold_feed(struct follower *follower)
{
    return feed_hold_acquire(follower->hold);
}

/* Flushes that were asked for meanwhile are answered by the scan, or else by the feed. */
static void feed_opened(void *context, struct feed_hold *hold)
{
    struct follower *follower = context;
    struct steward *steward = follower->steward;

    follower->opening = false;
    follower->has_oplog = steward->store->is_flat && feed_is_oplog(feed_hold_feed(hold));
    if (!should_follow(follower)) {
        subscription_end(hold);
        return;
    }
    follower->hold = hold;
    if (steward->store->is_flat) {
        follower->glances =
            glances_new(steward, (struct glances_listener){look_failed, glances_passed, follower});
        backlog_start(follower->backlog, follower->glances);
    }
    follower->doubts = 0;
    scanner_resume(steward->scanner);
    if (follower->has_oplog && follower->flushed < follower->asked)
        feed_flush(feed_hold_feed(hold), follower->asked);
    else if (follower->backlog && !backlog_is_empty(follower->backlog))
        take_flush(follower, follower->asked);
    else
        follower->flushed = follower->scanning = follower->looked_at = follower->asked;
    announce_flush(follower);
}

static void stop_following(struct follower *follower)
{
    bool was_following = follower->hold != NULL;

    g_clear_pointer(&follower->look, look_cancel);
    g_clear_pointer(&follower->scan, scan_abandon);
    g_clear_pointer(&follower->glances, glances_free);
    if (follower->backlog)
        backlog_stop(follower->backlog);
    g_queue_clear_full(&follower->words, word_free);
    follower->keys_in_words = follower->sweep_ticket = 0;
    timer_stop(&follower->gathering);

    g_hash_table_remove_all(follower->came);
    g_hash_table_remove_all(follower->went);
    g_clear_pointer(&follower->hold, subscription_end);
    scanner_suspend(follower->steward->scanner);
    /* Whoever awaits a scan from now on must wait for the one at the next opening. */
    if (was_following && !follower->has_oplog)
        scanner_request(follower->steward->scanner, NULL);
}

void follower_store_changed(struct follower *follower)
{
    if (!should_follow(follower)) {
        stop_following(follower);
    } else if (!follower->hold && !follower->opening) {
        follower->opening = true;
        subscription_open(follower->steward, follower->store, &follower->counts,
                          (struct subscriber){feed_opened, take_hints, mend_gap, take_flush,
                                              take_batch, follower});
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
    if (steward->store->is_flat)
        follower->backlog =
            backlog_new(steward, (struct glances_listener){look_failed, backlog_passed, follower});
    return follower;
}

void follower_free(struct follower *follower)
{
    g_clear_pointer(&follower->backlog, backlog_free);
    g_hash_table_unref(follower->went);
    g_hash_table_unref(follower->came);
    store_entries.free(follower->store);
    g_free(follower);
}
