#include "controlplane/feed/subscription.h"

#include "controlplane/catalog/bookmark.h"
#include "controlplane/steward/membership.h"

struct feed_hold {
    struct job job;
    struct steward *steward;
    const struct store_config *store;
    struct subscriber subscriber;
    struct feed_listener listener;
    struct feed *feed;
    unsigned references;
    bool is_open; /* `feed` may be used on the steward's thread */
    bool has_ended;

    /* A batch's ticket passes each of these in turn. */
    uint64_t written;
    uint64_t syncing;
    uint64_t kept;
    struct job sync;
};

enum word_kind {
    WORD_HINT,
    WORD_GAP,
    WORD_FLUSHED,
    WORD_BATCH,
};

/* From the feed's thread. The last is heard before the job that closes the feed comes back. */
struct word {
    struct errand errand;
    struct feed_hold *hold;
    enum word_kind kind;
    struct feed_batch batch; /* a hint has its keys, and a flush its ticket */
    bool overflow;
};

static void keep_written(struct feed_hold *hold);

static void sync_catalog(struct job *job)
{
    database_sync(CONTAINER_OF(job, struct feed_hold, sync)->steward->host.database);
}

static void synced(struct job *job)
{
    struct feed_hold *hold = CONTAINER_OF(job, struct feed_hold, sync);

    if (!database_failure(hold->steward->host.database)) {
        hold->kept = hold->syncing;
        feed_kept(hold->feed, hold->kept);
        keep_written(hold);
    }
    feed_hold_release(hold);
}

/* One sync covers all the batches that came during the one before. */
static void keep_written(struct feed_hold *hold)
{
    if (!hold->is_open || hold->syncing > hold->kept || hold->written == hold->kept)
        return;
    hold->syncing = hold->written;
    catalog_commit(hold->steward->catalog);
    feed_hold_acquire(hold);
    workers_submit(hold->steward->upkeep, &hold->sync, sync_catalog, synced);
}

/* The position is written last, and the catalog's log keeps the order through a crash. */
static void write_batch(struct feed_hold *hold, const struct feed_batch *batch)
{
    hold->subscriber.keep(hold->subscriber.context, batch);
    if (batch->position)
        bookmark_put_position(hold->steward->catalog, batch->position);
    hold->written = batch->ticket;
    keep_written(hold);
}

static void hear(struct errand *errand)
{
    g_autofree struct word *word = CONTAINER_OF(errand, struct word, errand);
    const struct subscriber *subscriber = &word->hold->subscriber;

    if (word->kind == WORD_HINT)
        subscriber->hint(subscriber->context, g_steal_pointer(&word->batch.keys));
    else if (word->kind == WORD_GAP)
        subscriber->gap(subscriber->context, word->overflow);
    else if (word->kind == WORD_FLUSHED && !word->hold->has_ended)
        subscriber->flushed(subscriber->context, word->batch.ticket);
    else if (word->kind == WORD_BATCH && !word->hold->has_ended)
        write_batch(word->hold, &word->batch);
    g_clear_pointer(&word->batch.keys, g_ptr_array_unref);
    g_clear_pointer(&word->batch.position, g_bytes_unref);
}

static void tell(struct word word)
{
    struct word *posted = g_memdup2(&word, sizeof(word));

    posted->errand.run = hear;
    loop_post(word.hold->steward->loop, &posted->errand);
}

static void on_hint(void *hold, GPtrArray *keys)
{
    tell((struct word){.hold = hold, WORD_HINT, {.keys = keys}});
}

static void on_gap(void *hold, bool overflow)
{
    tell((struct word){.hold = hold, WORD_GAP, .overflow = overflow});
}

static void on_flushed(void *hold, uint64_t ticket)
{
    tell((struct word){.hold = hold, WORD_FLUSHED, {.ticket = ticket}});
}

static void on_batch(void *hold, struct feed_batch batch)
{
    tell((struct word){.hold = hold, WORD_BATCH, batch});
}

static void open_feed(struct job *job)
{
    struct feed_hold *hold = CONTAINER_OF(job, struct feed_hold, job);
    const struct membership *membership = hold->steward->host.membership;

    hold->feed = membership
                     ? membership->open_feed(membership->context, hold->store, hold->listener)
                     : feed_open(hold->store, hold->listener);
}

static void feed_opened(struct job *job)
{
    struct feed_hold *hold = CONTAINER_OF(job, struct feed_hold, job);

    g_clear_pointer(&hold->listener.position, g_bytes_unref);
    hold->is_open = true;
    keep_written(hold);
    hold->subscriber.opened(hold->subscriber.context, hold);
}

/* The gap is written before the feed's name, so that no crash parts them. */
static void find_position(struct feed_hold *hold)
{
    struct catalog *catalog = hold->steward->catalog;
    const struct store_config *store = hold->store;
    g_autofree char *name = g_strconcat(hold->steward->host.membership ? "relayed " : "",
                                        store->feed_url ? store->feed_url : "", NULL);

    if (bookmark_is_of_feed(catalog, name)) {
        hold->listener.position = bookmark_read_position(catalog);
    } else {
        hold->subscriber.gap(hold->subscriber.context, false);
        bookmark_change_feed(catalog, name);
    }
}

void subscription_open(struct steward *steward, const struct store_config *store,
                       struct feed_counts *counts, struct subscriber subscriber)
{
    struct feed_hold *hold = g_new(struct feed_hold, 1);

    *hold = (struct feed_hold){
        .steward = steward,
        .store = store,
        .subscriber = subscriber,
        .listener = {on_hint, on_gap, on_flushed, hold, counts, .keep = on_batch},
        .references = 1,
    };
    if (steward->store->is_flat)
        find_position(hold);
    workers_submit(steward->upkeep, &hold->job, open_feed, feed_opened);
}

void subscription_end(struct feed_hold *hold)
{
    hold->has_ended = true;
    feed_hold_release(hold);
}

struct feed_hold *feed_hold_acquire(struct feed_hold *hold)
{
    hold->references++;
    return hold;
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
        workers_submit(hold->steward->upkeep, &hold->job, close_feed, feed_closed);
}

struct feed *feed_hold_feed(const struct feed_hold *hold)
{
    return hold->feed;
}
