/* Stands in for feed/feed.c: hints come late, twice, or not at all but with a gap. */
#include "tests/sim/sites/hints.h"

#include "tests/sim/sites/site.h"

#define PARENT_DELAY MILLISECONDS(250)

enum {
    DEPARTURES_KEPT = 64
};

struct word {
    struct feed *feed;
    int slot; /* NO_SLOT: a gap */
    int from;
    uint64_t ticket; /* of a flush */
    bool said;
    struct word *next;
};

struct feed {
    struct disk *disk;
    struct feed_listener listener;
    bool is_open;
    bool is_blind;
    struct word *unsaid; /* in order, and with some that have been said */
    struct word **last;
    int64_t last_due;
    uint64_t unseen; /* the slots of new names that no look has found */
    uint64_t doubts;
    struct {
        int slot;
        uint64_t inode;
    } departures[DEPARTURES_KEPT];
    unsigned departed;
};

static void say(void *context)
{
    struct word *word = context;
    struct feed *feed = word->feed;

    if (word->said || !feed->is_open)
        return;
    word->said = true;
    if (word->slot == NO_SLOT) {
        world.tallies[TALLY_GAP]++;
        trace(feed->disk->site->name, "feed: a gap");
        feed->listener.gap(feed->listener.context, true);
        return;
    }

    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(keys, g_strdup(slot_key(word->slot)));
    if (word->from != NO_SLOT)
        g_ptr_array_add(keys, g_strdup(slot_key(word->from)));
    trace(feed->disk->site->name, "feed: /%s", slot_key(word->slot));
    feed->listener.hint(feed->listener.context, keys);
}

static void say_later(struct feed *feed, int slot, int from, int64_t delay)
{
    struct word *word = world_copy(&(struct word){feed, slot, from, 0, false, NULL}, sizeof(*word));

    *feed->last = word;
    feed->last = &word->next;
    world_schedule(delay, say, word);
}

static void hint(struct feed *feed, int slot, int from)
{
    if (!feed || feed->is_blind)
        return;

    bool is_poor = plan_has(WITH_POOR_FEEDS) && !sites.calm;

    feed->last_due = MAX(feed->last_due, world.now + roll_delay(plan.slowest_hint));
    say_later(feed, is_poor && roll_percent(5) ? NO_SLOT : slot, from, feed->last_due - world.now);
    if (is_poor && roll_percent(10))
        say_later(feed, slot, from, roll_delay(SECONDS(2)));
}

void hints_changed(struct feed *feed, int slot)
{
    hint(feed, slot, NO_SLOT);
}

void hints_entries_changed(struct feed *feed, int directory)
{
    if (feed && !feed->is_blind)
        say_later(feed, directory, NO_SLOT, MAX(feed->last_due - world.now, 0) + PARENT_DELAY);
}

/* A directory that comes back may pass for unchanged; see feed/departures.h. */
static bool comes_back(const struct feed *feed, int slot, const struct node *node)
{
    for (unsigned i = 0; i < MIN(feed->departed, DEPARTURES_KEPT); i++) {
        if (feed->departures[i].slot == slot && feed->departures[i].inode == node->inode)
            return true;
    }
    return false;
}

void hints_came(struct feed *feed, int slot, const struct node *node, int from)
{
    if (!feed)
        return;
    hint(feed, slot, from);
    feed->unseen |= slot_subtree(slot);
    if (node->type == ITEM_DIRECTORY && from != NO_SLOT && comes_back(feed, slot, node))
        hint(feed, NO_SLOT, NO_SLOT);
}

void hints_went(struct feed *feed, int slot, const struct tree *tree)
{
    if (!feed)
        return;
    if (tree->at[slot].type == ITEM_DIRECTORY) {
        feed->departures[feed->departed % DEPARTURES_KEPT].slot = slot;
        feed->departures[feed->departed++ % DEPARTURES_KEPT].inode = tree->at[slot].inode;
    }

    /* Another name of the file may have been changed through one that nobody saw. */
    uint64_t unseen = feed->unseen & slot_subtree(slot);

    for (int each = slot; each < TREE_SLOTS; each++)
        feed->doubts += (unseen & slot_bit(each)) && tree_item(tree, each).link_group != 0;
}

bool hints_are_in_doubt(const struct feed *feed)
{
    return feed && feed->doubts > 0;
}

struct feed *feed_open(const struct store_config *store, struct feed_listener listener)
{
    struct feed *feed = world_allocate(sizeof(*feed));

    feed->disk = sites.running->disk;
    feed->listener = listener;
    feed->is_open = true;
    feed->is_blind = store->feed == FEED_NONE;
    feed->last = &feed->unsaid;
    feed->disk->feed = feed;
    return feed;
}

void feed_close(struct feed *feed)
{
    feed->is_open = false;
    if (feed->disk->feed == feed)
        feed->disk->feed = NULL;
}

void feed_watch(struct feed *feed, const char *directory)
{
    (void)feed;
    (void)directory;
}

static void flush(void *context)
{
    const struct word *request = context;
    struct feed *feed = request->feed;

    for (; feed->unsaid; feed->unsaid = feed->unsaid->next)
        say(feed->unsaid);
    feed->last = &feed->unsaid;
    if (feed->is_open)
        feed->listener.flushed(feed->listener.context, request->ticket);
}

void feed_flush(struct feed *feed, uint64_t ticket)
{
    struct word request = {.feed = feed, .ticket = ticket};

    world_schedule(roll_delay(plan.slowest_job), flush, world_copy(&request, sizeof(request)));
}

bool feed_is_oplog(const struct feed *feed)
{
    (void)feed;
    return false;
}

void feed_kept(struct feed *feed, uint64_t ticket)
{
    (void)feed;
    (void)ticket;
}

void feed_seen(struct feed *feed, const char *key)
{
    feed->unseen &= ~slot_bit(slot_of(key));
}

struct feed_state feed_state(struct feed *feed)
{
    return (struct feed_state){feed->is_blind ? "scan" : "simulated", !feed->is_blind, feed->doubts,
                               .reason = NULL};
}
