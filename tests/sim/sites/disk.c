#include "tests/sim/sites/disk.h"

#include "tests/sim/sites/hints.h"
#include "tests/sim/sites/site.h"

struct disk *disk_new(struct site *site)
{
    struct disk *disk = world_allocate(sizeof(*disk));

    disk->site = site;
    disk->tree.at[TREE_ROOT] = disk_make_node(disk, ITEM_DIRECTORY, 0755, NULL);
    disk_sync_tree(disk);
    return disk;
}

void disk_sync_tree(struct disk *disk)
{
    disk->durable_tree = disk->tree;
}

struct node disk_make_node(struct disk *disk, enum item_type type, uint32_t mode,
                           struct content *content)
{
    uint64_t now = site_clock_ns(disk->site);
    uint64_t inode = disk->free_inode ? disk->free_inode : ++disk->site->last_inode;

    disk->free_inode = 0;
    return (struct node){type, inode, now, now, now, mode, 0, content};
}

static void change_node(struct disk *disk, struct node node)
{
    uint64_t names = tree_names(&disk->tree, &node);

    node.changed_ns = site_clock_ns(disk->site);
    for (int slot = 0; slot < TREE_SLOTS; slot++) {
        if (names & slot_bit(slot))
            disk->tree.at[slot] = node;
    }
}

static void change_entries(struct disk *disk, int child)
{
    struct node *parent = &disk->tree.at[slot_parent(child)];

    parent->changed_ns = site_clock_ns(disk->site);
    if (disk->site->user_is_at_work)
        parent->modified_ns = parent->changed_ns;
    hints_entries_changed(disk->feed, slot_parent(child));
}

void disk_place(struct disk *disk, int slot, struct node node)
{
    g_assert(disk->tree.at[slot].type == ITEM_ABSENT && tree_obstacle(&disk->tree, slot) == 0);
    disk->tree.at[slot] = node;
    change_node(disk, node);
    hints_came(disk->feed, slot, &node, NO_SLOT);
    change_entries(disk, slot);
}

void disk_remove(struct disk *disk, int slot)
{
    struct node node = disk->tree.at[slot];
    uint64_t going = slot_subtree(slot);

    hints_went(disk->feed, slot, &disk->tree);
    for (int each = slot; each < TREE_SLOTS; each++) {
        if (going & slot_bit(each))
            disk->tree.at[each] = (struct node){0};
    }
    change_node(disk, node);
    if (node.names_aside == 0 && tree_names(&disk->tree, &node) == 0)
        disk->free_inode = node.inode;
    hints_changed(disk->feed, slot);
    change_entries(disk, slot);
}

void disk_rename(struct disk *disk, int from, int to)
{
    struct node *at = disk->tree.at;
    uint64_t moving = slot_subtree(from);
    int places[TREE_SLOTS] = {0};

    g_assert(at[to].type == ITEM_ABSENT && tree_obstacle(&disk->tree, to) == 0);
    hints_went(disk->feed, from, &disk->tree);
    for (int slot = from; slot < TREE_SLOTS; slot++) {
        if (!(moving & slot_bit(slot)) || at[slot].type == ITEM_ABSENT)
            continue;
        places[slot] =
            slot == from ? to : slot_child(places[slot_parent(slot)], (slot - 1) % TREE_NAMES);
        at[places[slot]] = at[slot];
        at[slot] = (struct node){0};
    }
    change_node(disk, at[to]);
    hints_came(disk->feed, to, &at[to], from);
    change_entries(disk, to);
    change_entries(disk, from);
}

void disk_update(struct disk *disk, int slot, struct node node)
{
    change_node(disk, node);
    hints_changed(disk->feed, slot);
}
