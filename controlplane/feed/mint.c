#include "controlplane/feed/mint.h"

#include "controlplane/catalog/names.h"
#include "controlplane/catalog/nodes.h"
#include "controlplane/steward/events.h"
#include "controlplane/task/outflow.h"
#include "dataplane/checksum.h"

struct minter {
    struct steward *steward;
    unsigned flags;
};

static struct link_mark mark_link(const struct steward *steward, const struct item *item)
{
    if (item->link_group == 0 || item->type == ITEM_DIRECTORY)
        return (struct link_mark){0};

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
    unsigned flags = minter->flags | (sighting->growing ? RECORD_GROWING : 0);

    if (sighting->item.type != ITEM_ABSENT)
        return flags & ~(unsigned)RECORD_HELD;
    if (known->item.type != ITEM_DIRECTORY)
        return flags;
    if (lives_on_elsewhere(minter->steward->catalog, sighting->key, &known->item))
        return (flags & ~(unsigned)RECORD_HELD) | RECORD_WAS_DIRECTORY | RECORD_VACATED;
    return flags | RECORD_WAS_DIRECTORY;
}

static void mint(const struct minter *minter, const struct record *known,
                 const struct sighting *sighting, unsigned move_flags)
{
    struct steward *steward = minter->steward;
    const struct item *found = &sighting->item;
    uint64_t now = loop_wall_clock_ns();
    uint64_t changed = found->type == ITEM_ABSENT ? now : found->fingerprint.changed_ns;
    struct record minted = {
        .logged_at = now / 1000000000,
        .pedigree = version_mint(&known->pedigree, &steward->catalog->origin, changed, now),
        .item = *found,
        .link = mark_link(steward, found),
        .flags = flags_for(minter, known, sighting) | move_flags,
        .tail = sighting->tail,
    };

    catalog_log(steward->catalog, sighting->key, known, &minted, NULL);
    event_emit(steward, &(struct event_fields){"changed", .key = sighting->key});
}

static void mint_tombstone(void *context, const char *key)
{
    const struct minter *minter = context;
    struct record known = catalog_get(minter->steward->catalog, key);

    mint(minter, &known, &(struct sighting){.key = key}, 0);
}

static unsigned likeness_flags(const struct item *was, const struct item *is)
{
    if (item_matches(was, is))
        return RECORD_MOVED | RECORD_MOVED_ALIKE | RECORD_MOVED_INTACT;
    return item_bytes(was) == item_bytes(is) &&
                   was->fingerprint.modified_ns == is->fingerprint.modified_ns
               ? RECORD_MOVED | RECORD_MOVED_ALIKE
               : RECORD_MOVED;
}

/* If no target has been told of the last rename, they all still have the name before it. */
static unsigned save_move(struct steward *steward, const struct sighting *sighting,
                          const struct record *old)
{
    unsigned flags = likeness_flags(&old->item, &sighting->item);
    struct version version = old->pedigree.version;
    g_autofree char *earlier = NULL;

    if ((old->flags & RECORD_MOVED) && outflow_none_has_taken(steward->outflow, old))
        earlier = catalog_move(steward->catalog, sighting->from, &version);
    if (earlier && strcmp(earlier, sighting->key) == 0)
        return 0;
    catalog_set_move(steward->catalog, sighting->key, earlier ? earlier : sighting->from, &version);
    return earlier ? flags & old->flags : flags;
}

/* The old name is minted with the new, so that no target can lose it without hearing why. */
static bool mint_move(const struct minter *minter, const struct record *known,
                      const struct sighting *sighting, uint64_t head)
{
    struct record old = catalog_get(minter->steward->catalog, sighting->from);

    if (old.number > head || !nodes_same(&old.item, &sighting->item))
        return false;
    mint(minter, known, sighting, save_move(minter->steward, sighting, &old));
    /* Whatever is there now gets a look of its own, which may find that it was renamed too. */
    mint(minter, &old, &(struct sighting){.key = sighting->from}, 0);
    return true;
}

/* What is absent leaves its keys to a sweep, which may not have come yet. */
static bool may_have_children(const struct item *item)
{
    return item->type == ITEM_DIRECTORY || item->type == ITEM_ABSENT;
}

bool mint_sighting(struct steward *steward, const struct sighting *sighting, uint64_t head,
                   unsigned flags)
{
    struct minter minter = {steward, flags};
    struct record known = catalog_get(steward->catalog, sighting->key);
    unsigned move_flags = 0;

    if (sighting_is_known(&known.item, &sighting->item))
        return true;
    if (known.number > head)
        return false;
    /* A target will move the directory aside, so its keys must be news if it ever comes back. */
    if (known.number != 0 && may_have_children(&known.item) && !may_have_children(&sighting->item))
        catalog_change_beneath(steward->catalog, sighting->key, mint_tombstone, &minter);
    if (sighting->from && mint_move(&minter, &known, sighting, head))
        return true;
    /* A rename that has not travelled yet is not undone by a later change. */
    if ((known.flags & RECORD_MOVED) && nodes_same(&known.item, &sighting->item) &&
        !outflow_all_have_settled(steward->outflow, &known))
        move_flags = known.flags & likeness_flags(&known.item, &sighting->item);
    mint(&minter, &known, sighting, move_flags);
    return true;
}
