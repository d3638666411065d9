/* Applying ops to the tree, in the steps that store/dir/ takes, between which it can crash. */
#include "tests/sim/sites/ledger.h"
#include "tests/sim/sites/memory_store.h"
#include "tests/sim/sites/moments.h"

#include <errno.h>

static const struct node NOTHING;

/* Users keep out of an op under way, as the real store's own tests cover such races. */
static void between_steps(struct disk *disk)
{
    if (roll_percent(20))
        disk_sync_tree(disk);
    moment_of_crash(MOMENT_PUBLISHING);
}

static bool is_as_judged(const struct disk *disk, const struct store_op *op, int slot)
{
    struct item found = tree_item(&disk->tree, slot);

    return found.type == ITEM_DIRECTORY ? op->expected.type == ITEM_DIRECTORY
                                        : item_matches(&op->expected, &found);
}

static void keep_aside(struct disk *disk, struct store_op *op, int slot, bool is_clash)
{
    uint64_t kept = slot_subtree(slot);

    if (is_clash)
        world.tallies[TALLY_KEPT_IN_THE_WAY]++;
    else
        world.tallies[op->keep_displaced ? TALLY_KEPT_AS_JUDGED : TALLY_KEPT_UNFORESEEN]++;
    ledger_spate_keeps(disk, slot, is_clash);
    for (int each = slot; each < TREE_SLOTS; each++) {
        uint64_t names = kept & slot_bit(each) ? tree_names(&disk->tree, &disk->tree.at[each]) : 0;

        for (int name = 0; name < TREE_SLOTS; name++)
            disk->tree.at[name].names_aside += (names & slot_bit(name)) != 0;
    }
    g_free(op->kept_as);
    op->kept_as = g_strconcat(".spate/conflicts/", slot_key(slot), NULL);
}

/* Empties a slot for `successor`, which may be NOTHING. */
static void displace(struct disk *disk, struct store_op *op, int slot, const struct node *successor)
{
    const struct node *found = &disk->tree.at[slot];
    bool is_clash = successor->type != ITEM_ABSENT &&
                    (found->type == ITEM_DIRECTORY || successor->type == ITEM_DIRECTORY);

    ledger_spate_changes(disk, slot, successor);
    if (found->type == ITEM_ABSENT)
        return;
    if (op->keep_displaced || slot != slot_of(op->key) || !is_as_judged(disk, op, slot) ||
        (is_clash && !op->deletes_displaced) || !tree_is_empty(&disk->tree, slot))
        keep_aside(disk, op, slot, is_clash);
    else
        ledger_spate_discards(disk, slot, successor->content);
    disk_remove(disk, slot);
}

static void publish(struct disk *disk, struct store_op *op, int slot, struct node node)
{
    displace(disk, op, slot, &node);
    /* Removing another of its names may have changed it. */
    for (int name = 0; name < TREE_SLOTS; name++) {
        if (disk->tree.at[name].inode == node.inode)
            node = disk->tree.at[name];
    }
    disk_place(disk, slot, node);
}

static void make_directory(struct disk *disk, struct store_op *op, int slot)
{
    publish(disk, op, slot, disk_make_node(disk, ITEM_DIRECTORY, PLACEHOLDER_MODE, NULL));
    between_steps(disk);
}

static int reach_parent(struct disk *disk, struct store_op *op, int slot)
{
    int obstacle;

    while ((obstacle = tree_obstacle(&disk->tree, slot)) != 0) {
        int highest = slot;

        if (obstacle != -ENOENT && !op->clear_path)
            return obstacle;
        while (tree_obstacle(&disk->tree, highest) != 0)
            highest = slot_parent(highest);
        make_directory(disk, op, highest);
    }
    return 0;
}

static void dress(struct disk *disk, const struct store_op *op, int slot)
{
    struct node node = disk->tree.at[slot];

    if (node.mode != op->attributes.mode) {
        node.mode = op->attributes.mode;
        ledger_spate_changes(disk, slot, &node);
        disk_update(disk, slot, node);
        between_steps(disk);
    }
    if (node.modified_ns != wrapped_ns(op->attributes.modified)) {
        node.modified_ns = wrapped_ns(op->attributes.modified);
        disk_update(disk, slot, node);
    }
}

static int commit_put(struct disk *disk, struct store_op *op, int slot)
{
    const struct staged_put *put = op->staged;
    int result = put->node.content ? reach_parent(disk, op, slot) : -ENODATA;

    if (!put->is_durable)
        world_fail("torn content: %s publishes /%s before it is synced", disk->site->name, op->key);
    if (result == 0)
        publish(disk, op, slot, put->node);
    return result;
}

static int commit_directory(struct disk *disk, struct store_op *op, int slot)
{
    int result = reach_parent(disk, op, slot);

    if (result < 0)
        return result;
    if (disk->tree.at[slot].type != ITEM_DIRECTORY)
        make_directory(disk, op, slot);
    dress(disk, op, slot);
    return 0;
}

static int commit_link(struct disk *disk, struct store_op *op, int slot)
{
    int from = slot_of(op->link_key);
    struct node file = disk->tree.at[from];

    if (!file.content || !memory_holds(disk, from, &op->link_fingerprint))
        return -ESTALE;
    if (disk->tree.at[slot].inode == file.inode)
        return 0;

    int result = reach_parent(disk, op, slot);

    if (result == 0) {
        world.tallies[TALLY_LINK]++;
        publish(disk, op, slot, file);
        disk->free_inode = 0;
    }
    return result;
}

static int commit_adoption(struct disk *disk, const struct store_op *op, int slot)
{
    if (disk->tree.at[slot].type != op->attributes.type ||
        !memory_holds(disk, slot, &op->expected.fingerprint))
        return -ESTALE;
    dress(disk, op, slot);
    return 0;
}

static int commit_move(struct disk *disk, struct store_op *op, int slot)
{
    int from = slot_of(op->link_key);
    const struct node *at = disk->tree.at;

    if (at[from].type != op->attributes.type || !memory_holds(disk, from, &op->link_fingerprint) ||
        (slot_subtree(from) & slot_bit(slot)) || (slot_subtree(slot) & slot_bit(from)))
        return -ESTALE;

    int result = reach_parent(disk, op, slot);

    if (result < 0)
        return result;
    world.tallies[TALLY_MOVE]++;
    dress(disk, op, from);
    between_steps(disk);
    if (at[slot].type == ITEM_ABSENT) {
        ledger_spate_changes(disk, slot, &at[from]);
        ledger_spate_changes(disk, from, &NOTHING);
        disk_rename(disk, from, slot);
        return 0;
    }
    if (at[slot].inode != at[from].inode) {
        publish(disk, op, slot, at[from]);
        between_steps(disk);
    }
    ledger_spate_changes(disk, from, &NOTHING);
    disk_remove(disk, from);
    return 0;
}

static int commit_removal(struct disk *disk, struct store_op *op, int slot)
{
    if (!tree_is_empty(&disk->tree, slot))
        return -ENOTEMPTY;
    if (disk->tree.at[slot].type != ITEM_ABSENT) {
        world.tallies[TALLY_REMOVAL]++;
        displace(disk, op, slot, &NOTHING);
    }
    return 0;
}

static int commit(struct disk *disk, struct store_op *op, int slot)
{
    if (slot == TREE_ROOT && op->kind != STORE_DIRECTORY && op->kind != STORE_ADOPT)
        return -EINVAL;
    switch (op->kind) {
    case STORE_PUT:
        return commit_put(disk, op, slot);
    case STORE_DIRECTORY:
        return commit_directory(disk, op, slot);
    case STORE_LINK:
        return commit_link(disk, op, slot);
    case STORE_ADOPT:
        return commit_adoption(disk, op, slot);
    case STORE_MOVE:
        return commit_move(disk, op, slot);
    case STORE_REMOVE:
        return commit_removal(disk, op, slot);
    default:
        g_error("the simulated store does not know op %d", op->kind);
    }
}

void memory_commit(struct store *store, struct store_op *const *ops, size_t count)
{
    struct disk *disk = disk_of(store);

    for (size_t i = 0; i < count; i++) {
        struct store_op *op = ops[i];
        int slot = slot_of(op->key);

        if (op->error)
            continue;
        moment(MOMENT_PUBLISHING,
               op->kind == STORE_MOVE && roll_percent(50) ? slot_of(op->link_key) : slot);
        op->error = commit(disk, op, slot);
        if (!op->error)
            op->landed = tree_item(&disk->tree, slot);
        between_steps(disk);
        moment(MOMENT_PUBLISHING, slot);
    }
}
