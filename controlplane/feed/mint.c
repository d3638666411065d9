#include "controlplane/feed/mint.h"

#include "controlplane/catalog/names.h"
#include "controlplane/catalog/nodes.h"
#include "controlplane/feed/news.h"
#include "controlplane/feed/revival.h"
#include "controlplane/feed/rivals.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/replica/inherit.h"
#include "controlplane/replica/own_writes.h"
#include "controlplane/steward/events.h"
#include "controlplane/steward/holding.h"
#include "controlplane/steward/renames.h"
#include "controlplane/task/outflow.h"
#include "dataplane/checksum.h"

enum {
    SIBLINGS_TRIED = 8
};

struct minter {
    struct steward *steward;
    unsigned flags;
    bool yields; /* to whatever else was changed meanwhile, at any site */
    uint64_t now;
    unsigned dropped; /* of a file that was renamed */
    uint64_t least_stamp;
};

/* Its names may bear another site's mark, or one from before a landing moved their ctime. */
static struct link_mark mark_of_unchanged_name(struct catalog *catalog,
                                               const struct sighting *sighting)
{
    const struct item *item = &sighting->item;

    catalog_commit(catalog);

    g_autoptr(GPtrArray) names = nodes_names(catalog, item->fingerprint.id, SIBLINGS_TRIED);

    for (guint i = 0; i < names->len; i++) {
        struct record other = catalog_get(catalog, names->pdata[i]);

        if (other.link.group != 0 && item_matches(&other.item, item) &&
            !file_modes_differ(other.file_mode, sighting->file_mode))
            return other.link;
    }
    return (struct link_mark){0};
}

static struct link_mark mark_link(const struct steward *steward, const struct sighting *sighting)
{
    const struct item *item = &sighting->item;

    if (item->link_group == 0 || item->type == ITEM_DIRECTORY)
        return (struct link_mark){0};

    if (steward->inflow) {
        struct link_mark standing = mark_of_unchanged_name(steward->catalog, sighting);

        if (standing.group != 0)
            return standing;
    }

    /* Salted, since a replica may hear from several stores. */
    uint64_t group = checksum(steward->id, &item->link_group, sizeof(item->link_group));

    return (struct link_mark){MAX(group, 1),
                              checksum(0, &item->fingerprint, sizeof(item->fingerprint))};
}

static bool lives_on_elsewhere(struct catalog *catalog, const char *key, const struct item *was)
{
    catalog_commit(catalog);

    g_autofree char *other = nodes_last_key(catalog, was->fingerprint.id);
    struct record record = other ? catalog_get(catalog, other) : (struct record){0};

    return other && strcmp(other, key) != 0 && nodes_same(&record.item, was) &&
           (was->born_ns != 0 ||
            record.item.fingerprint.modified_ns == was->fingerprint.modified_ns);
}

static unsigned flags_for(const struct minter *minter, const struct record *known,
                          const struct sighting *sighting)
{
    unsigned flags = minter->flags | RECORD_OWN | (sighting->growing ? RECORD_GROWING : 0);

    if (sighting->item.type != ITEM_ABSENT)
        return flags & ~(unsigned)RECORD_HELD;
    if (known->item.type != ITEM_DIRECTORY)
        return flags | (known->item.type == ITEM_SYMLINK ? RECORD_WAS_LINK : 0);
    if (lives_on_elsewhere(minter->steward->catalog, sighting->key, &known->item))
        return (flags & ~(unsigned)RECORD_HELD) | RECORD_WAS_DIRECTORY | RECORD_VACATED;
    return flags | RECORD_WAS_DIRECTORY;
}

static struct pedigree next_pedigree(const struct minter *minter, const char *key,
                                     const struct record *known, const struct item *found)
{
    uint64_t changed = found->type == ITEM_ABSENT ? minter->now : found->fingerprint.changed_ns;
    struct origin origin = holding_origin(minter->steward, key);

    return version_mint(&known->pedigree, &origin,
                        MAX(minter->yields ? 0 : changed, minter->least_stamp),
                        MAX(minter->now, minter->least_stamp));
}

static void mint(const struct minter *minter, const struct record *known,
                 const struct sighting *sighting, unsigned more_flags)
{
    struct steward *steward = minter->steward;
    const struct item *found = &sighting->item;
    struct record minted = {
        .logged_at = minter->now / 1000000000,
        .pedigree = next_pedigree(minter, sighting->key, known, found),
        .item = *found,
        .link = mark_link(steward, sighting),
        .flags = flags_for(minter, known, sighting) | more_flags,
        .dropped =
            nodes_same(&known->item, found) ? known->dropped & INHERITED_KINDS : minter->dropped,
        .tail = sighting->tail,
        .appearance = sighting->appearance,
        .file_mode = sighting->file_mode,
    };

    catalog_log(steward->catalog, sighting->key, known, &minted, NULL);
    revival_consider_parent(steward, sighting->key);
    if (minted.flags & RECORD_LEFTOVER)
        mend_ask(steward, sighting->key);
    event_emit(steward, &(struct event_fields){"changed", .key = sighting->key});
}

/* A directory can go before it is seen, though a key in it was. Targets have made it for that. */
static void mint_unseen_parents(const struct minter *minter, const char *key)
{
    g_autofree char *parent = g_strdup(key);

    while (key_to_parent(parent) && parent[0] != '\0' &&
           catalog_get(minter->steward->catalog, parent).number == 0)
        mint(minter, &(struct record){0}, &(struct sighting){.key = parent}, RECORD_WAS_DIRECTORY);
}

static void mint_tombstone(void *context, const char *key)
{
    const struct minter *minter = context;
    struct record known = catalog_get(minter->steward->catalog, key);

    mint(minter, &known, &(struct sighting){.key = key}, 0);
    mint_unseen_parents(minter, key);
}

static unsigned likeness_flags(const struct item *was, const struct item *is)
{
    if (was->fingerprint.changed_ns != 0 && item_matches(was, is))
        return RECORD_MOVED | RECORD_MOVED_ALIKE | RECORD_MOVED_INTACT;
    return item_bytes(was) == item_bytes(is) &&
                   was->fingerprint.modified_ns == is->fingerprint.modified_ns
               ? RECORD_MOVED | RECORD_MOVED_ALIKE
               : RECORD_MOVED;
}

/* The old name is minted with the new, so that no target can lose it without hearing why. */
static bool mint_move(const struct minter *minter, const struct record *known,
                      const struct sighting *sighting, uint64_t head)
{
    struct record old = catalog_get(minter->steward->catalog, sighting->from);

    if (old.number > head || !nodes_same(&old.item, &sighting->item))
        return false;
    struct move move = {
        .from = sighting->from,
        .tombstone = next_pedigree(minter, sighting->from, &old, &(struct item){0}),
        .is_copy = sighting_is_copy(sighting),
    };
    unsigned likeness = likeness_flags(&old.item, &sighting->item);
    struct minter mover = *minter;

    mover.dropped = old.dropped & INHERITED_KINDS;
    mint(&mover, known, sighting, rename_save(minter->steward, sighting->key, &move, likeness));
    /* Whatever is there now gets a look of its own, which may find that it was renamed too. */
    if (!move.is_copy)
        mint(minter, &old, &(struct sighting){.key = sighting->from}, 0);
    return true;
}

/* What is absent leaves its keys to a sweep, which may not have come yet. */
static bool may_have_children(const struct item *item)
{
    return item->type == ITEM_DIRECTORY || item->type == ITEM_ABSENT;
}

/* Takes in what is there, and makes no version of it. */
static void amend(const struct minter *minter, const struct record *known,
                  const struct sighting *sighting, unsigned more_flags)
{
    struct record amended = *known;

    amended.item = sighting->item;
    if (amended.item.fingerprint.details == 0)
        amended.item.fingerprint.details = known->item.fingerprint.details;
    amended.appearance = sighting->appearance;
    amended.file_mode = sighting->file_mode;
    amended.flags |= more_flags;
    if (known->number != 0) {
        catalog_amend(minter->steward->catalog, sighting->key, known, &amended);
        return;
    }
    amended.logged_at = minter->now / 1000000000;
    amended.pedigree.solo = true;
    catalog_log(minter->steward->catalog, sighting->key, known, &amended, NULL);
}

/* A new site's root must not dress the others' roots, whether or not keys have landed in it yet. */
static bool is_new_root(const struct steward *steward, const struct sighting *sighting,
                        const struct record *known)
{
    if (!steward->inflow || sighting->key[0] != '\0' || known->number != 0)
        return false;
    return sighting->is_empty_root || !inflow_is_idle(steward->inflow) ||
           steward->catalog->totals.last_received != 0;
}

static void mint_object(struct minter *minter, const struct record *known,
                        const struct sighting *sighting)
{
    bool is_gone = sighting->item.type == ITEM_ABSENT;

    minter->least_stamp = is_gone ? 0 : rivals_least_stamp(minter->steward->catalog, sighting->key);
    mint(minter, known, sighting, 0);
    if (is_gone)
        rivals_raise(minter->steward, sighting->key);
}

static void mint_change(struct minter *minter, const struct record *known,
                        const struct sighting *sighting, uint64_t head)
{
    struct steward *steward = minter->steward;
    unsigned move_flags = 0;

    if (steward->store->is_flat) {
        mint_object(minter, known, sighting);
        return;
    }
    /* A target will move the directory aside, so its keys must be news if it ever comes back. */
    if (known->number != 0 && may_have_children(&known->item) &&
        !may_have_children(&sighting->item))
        catalog_change_beneath(steward->catalog, sighting->key, mint_tombstone, minter);
    if (sighting->from && mint_move(minter, known, sighting, head))
        return;
    if (nodes_same(&known->item, &sighting->item) && rename_is_pending(steward, known))
        move_flags = known->flags & likeness_flags(&known->item, &sighting->item);
    mint(minter, known, sighting, move_flags);
    if (sighting->item.type == ITEM_ABSENT)
        mint_unseen_parents(minter, sighting->key);
}

/* A power cut can take one that has no version yet, and its tombstone would delete the real one. */
static bool is_lost_placeholder(const struct record *known, const struct sighting *sighting)
{
    return sighting->item.type == ITEM_ABSENT && (known->flags & RECORD_LEFTOVER) &&
           !version_exists(&known->pedigree.version);
}

/* An object's tags are learnt when it is sent. Until then an event alone tells of their change. */
static bool may_be_retagged(const struct steward *steward, const char *key,
                            const struct record *known, unsigned flags)
{
    return (flags & RECORD_LIVE) && steward->store->is_flat && !steward->inflow &&
           outflow_leaves_out_as_old(steward->outflow, key, known);
}

bool mint_sighting(struct steward *steward, const struct sighting *sighting,
                   const struct record *known, uint64_t head, unsigned flags)
{
    enum news news = news_of(known, &sighting->item, &sighting->appearance, steward->inflow);

    if (news == NEWS_FINGERPRINT && file_modes_differ(known->file_mode, sighting->file_mode))
        news = NEWS_CHANGE;
    if (news == NEWS_FINGERPRINT && may_be_retagged(steward, sighting->key, known, flags))
        news = NEWS_CHANGE;
    /* A file made in a directory here must not undo a chmod of it elsewhere. */
    bool yields = news == NEWS_TIME || is_new_root(steward, sighting, known);
    struct minter minter = {steward, flags, yields, .now = loop_wall_clock_ns()};

    if (news == NEWS_NONE)
        return true;
    if (known->number > head)
        return false;
    if (is_lost_placeholder(known, sighting))
        catalog_forget(steward->catalog, sighting->key, known);
    else if (!news_is_a_change(news, known))
        amend(&minter, known, sighting, news == NEWS_PLACEHOLDER ? RECORD_LEFTOVER : 0);
    else if (news == NEWS_PLACEHOLDER)
        mint(&minter, known, sighting, RECORD_LEFTOVER);
    else
        mint_change(&minter, known, sighting, head);
    return true;
}

bool mint_anew(struct steward *steward, const struct sighting *sighting, const struct record *known,
               uint64_t head, unsigned flags)
{
    if (known->number > head)
        return false;
    /* No feed has reported this delete, so it waits, unless it has been let go before. */
    if (known->number == 0 || !record_is_tombstone(known) || (known->flags & RECORD_HELD))
        flags |= RECORD_HELD;
    mint_object(&(struct minter){steward, flags, .now = loop_wall_clock_ns()}, known, sighting);
    return true;
}

void mint_above(struct steward *steward, const char *key, const struct version *version)
{
    struct record known = catalog_get(steward->catalog, key);
    struct record minted = known;
    uint64_t above = version->stamp + 1;

    if (known.number == 0 || own_writes_hide(steward, key, &known.item, UINT64_MAX) != HIDDEN_NOT)
        return;
    if (!holding_has(steward->holding, key))
        return;

    struct origin origin = holding_origin(steward, key);

    minted.pedigree = version_mint(&known.pedigree, &origin, above, above);
    minted.logged_at = loop_wall_clock_seconds();
    minted.flags = (known.flags & ~(unsigned)RECORD_MOVE_FLAGS) | RECORD_OWN;
    catalog_log(steward->catalog, key, &known, &minted, NULL);
    steward_sync_oplog(steward);
}
