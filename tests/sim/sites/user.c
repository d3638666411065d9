#include "tests/sim/sites/user.h"

#include "tests/sim/sites/ledger.h"

enum {
    ATTEMPTS = 30,
    LARGE_SIZE = PUSH_MAX + 4096,
    SEVERAL_PIECES_SIZE = CHUNK_PAYLOAD + 4096,
};

static unsigned working;

void users_work_at(unsigned writers)
{
    working = writers;
}

bool user_may_change(const struct site *site)
{
    if (plan.roles[site->number] == ROLE_REPLICA)
        return plan_has(WITH_HAND_MADE) && roll_percent(40);
    return working >> site->number & 1;
}

/* Few sizes, so that contents often have to be compared. */
static size_t draw_size(void)
{
    if (plan_has(WITH_LARGE_FILES) && roll_percent(30))
        return roll_percent(40) ? SEVERAL_PIECES_SIZE : LARGE_SIZE;
    return roll_percent(70) ? 8 : 12;
}

static bool is_free(const struct tree *tree, int slot)
{
    return tree->at[slot].type == ITEM_ABSENT && tree_obstacle(tree, slot) == 0;
}

/* Mostly near the root, so that users meet. */
static int draw_slot(const struct tree *tree)
{
    int slot = slot_child(TREE_ROOT, (int)roll_below(TREE_NAMES));

    while (tree->at[slot].type == ITEM_DIRECTORY && slot_child(slot, 0) != NO_SLOT &&
           roll_percent(65))
        slot = slot_child(slot, (int)roll_below(TREE_NAMES));
    return slot;
}

/* As `rm -r` does. */
static void remove_all(struct site *site, int slot)
{
    uint64_t going = slot_subtree(slot);

    for (int each = TREE_SLOTS - 1; each >= slot; each--) {
        if ((going & slot_bit(each)) && site->disk->tree.at[each].type != ITEM_ABSENT) {
            ledger_user_takes(site, each, TAKING_DELETE);
            disk_remove(site->disk, each);
        }
    }
}

static bool changes_type(enum item_type found, enum item_type type)
{
    return found != ITEM_ABSENT && (found == ITEM_DIRECTORY) != (type == ITEM_DIRECTORY);
}

static void put(struct site *site, int slot, enum item_type type)
{
    static const uint32_t modes[] = {
        [ITEM_FILE] = 0644, [ITEM_DIRECTORY] = 0755, [ITEM_SYMLINK] = 0777};
    struct disk *disk = site->disk;
    enum item_type found = disk->tree.at[slot].type;
    struct content *content = type == ITEM_DIRECTORY
                                  ? NULL
                                  : ledger_write(site, NULL, type == ITEM_FILE ? draw_size() : 8);
    struct node node = disk_make_node(disk, type, modes[type], content);

    trace(site->name, "USER puts %s at /%s, where %s was", node_text(&node), slot_key(slot),
          node_text(&disk->tree.at[slot]));
    if (changes_type(found, type)) {
        remove_all(site, slot);
    } else if (found != ITEM_ABSENT) {
        ledger_user_takes(site, slot, TAKING_OVERWRITE);
        disk_remove(disk, slot);
    }
    disk_place(disk, slot, node);
}

static bool create(struct site *site, int slot, enum item_type type)
{
    const struct tree *tree = &site->disk->tree;
    enum item_type found = tree->at[slot].type;

    if (tree_obstacle(tree, slot) != 0 ||
        (changes_type(found, type) ? !plan_has(WITH_REMOVALS) || roll_percent(70)
                                   : found == ITEM_DIRECTORY))
        return false;
    put(site, slot, type);
    return true;
}

static bool create_file(struct site *site, int slot)
{
    return create(site, slot, ITEM_FILE);
}

static bool create_directory(struct site *site, int slot)
{
    return create(site, slot, ITEM_DIRECTORY);
}

static bool create_symlink(struct site *site, int slot)
{
    return create(site, slot, ITEM_SYMLINK);
}

static bool write_in_place(struct site *site, int slot)
{
    struct node node = site->disk->tree.at[slot];
    uint64_t names = tree_names(&site->disk->tree, &node);
    bool appends = roll_percent(25);

    if (node.type != ITEM_FILE)
        return false;
    for (int each = 0; each < TREE_SLOTS; each++) {
        if (names & slot_bit(each))
            ledger_user_takes(site, each, TAKING_OVERWRITE);
    }
    node.content = ledger_write(site, appends ? node.content : NULL, appends ? 4 : draw_size());
    node.content->is_linked = names != slot_bit(slot) || node.names_aside > 0;
    node.modified_ns = site_clock_ns(site);
    trace(site->name, "USER %s /%s: %s becomes %s", appends ? "appends to" : "writes into",
          slot_key(slot), node_text(&site->disk->tree.at[slot]), node_text(&node));
    disk_update(site->disk, slot, node);
    return true;
}

static void take_away(struct site *site, int slot)
{
    trace(site->name, "USER deletes /%s: %s", slot_key(slot),
          node_text(&site->disk->tree.at[slot]));
    remove_all(site, slot);
}

static bool delete (struct site *site, int slot)
{
    const struct node *node = &site->disk->tree.at[slot];

    if (node->type == ITEM_ABSENT || (node->type == ITEM_DIRECTORY && roll_percent(50)))
        return false;
    take_away(site, slot);
    return true;
}

/* The slot at hand is as often the second one of the two. */
static void draw_pair(const struct tree *tree, int slot, int *from, int *to)
{
    bool swapped = roll_percent(50);

    *(swapped ? to : from) = slot;
    *(swapped ? from : to) = draw_slot(tree);
}

static bool rename_node(struct site *site, int slot)
{
    const struct tree *tree = &site->disk->tree;
    int from;
    int to;

    draw_pair(tree, slot, &from, &to);

    uint64_t moving = slot_subtree(from);
    bool replaces = tree->at[from].content && tree->at[to].content &&
                    tree->at[from].inode != tree->at[to].inode;

    if (tree->at[from].type == ITEM_ABSENT || (moving & slot_bit(to)) ||
        !(replaces || is_free(tree, to)) || !tree_fits(tree, from, to))
        return false;
    trace(site->name, "USER renames /%s to /%s: %s, where %s was", slot_key(from), slot_key(to),
          node_text(&tree->at[from]), node_text(&tree->at[to]));
    if (replaces) {
        ledger_user_takes(site, to, TAKING_OVERWRITE);
        disk_remove(site->disk, to);
    }
    for (int each = from; each < TREE_SLOTS; each++) {
        if ((moving & slot_bit(each)) && tree->at[each].type != ITEM_ABSENT)
            ledger_user_takes(site, each, TAKING_RENAME);
    }
    disk_rename(site->disk, from, to);
    return true;
}

static void add_name(struct site *site, int from, int to)
{
    const struct tree *tree = &site->disk->tree;

    trace(site->name, "USER links /%s to /%s: %s", slot_key(from), slot_key(to),
          node_text(&tree->at[from]));
    tree->at[from].content->is_linked = true;
    disk_place(site->disk, to, tree->at[from]);
}

static bool link_file(struct site *site, int slot)
{
    const struct tree *tree = &site->disk->tree;
    int from;
    int to;

    draw_pair(tree, slot, &from, &to);
    if (tree->at[from].type != ITEM_FILE || !is_free(tree, to))
        return false;
    add_name(site, from, to);
    return true;
}

static bool change_mode(struct site *site, int slot)
{
    struct node node = site->disk->tree.at[slot];

    if (node.type != ITEM_FILE && node.type != ITEM_DIRECTORY)
        return false;
    if (node.content && plan.roles[site->number] == ROLE_REPLICA)
        node.content->chmodded = true;
    node.mode ^= 1 + roll_below(077);
    trace(site->name, "USER changes the mode of /%s: %s", slot_key(slot), node_text(&node));
    disk_update(site->disk, slot, node);
    return true;
}

static bool attempt(struct site *site, int slot)
{
    static const struct {
        bool (*make)(struct site *site, int slot);
        enum feature needs; /* FEATURES: nothing */
    } changes[] = {
        {create_file, FEATURES},         {write_in_place, FEATURES},
        {write_in_place, FEATURES},      {create_directory, WITH_DIRECTORIES},
        {create_symlink, WITH_SYMLINKS}, {delete, WITH_REMOVALS},
        {rename_node, WITH_RENAMES},     {rename_node, WITH_RENAMES},
        {link_file, WITH_HARD_LINKS},    {link_file, WITH_HARD_LINKS},
        {change_mode, WITH_CHMODS},
    };
    unsigned choice = roll_below(G_N_ELEMENTS(changes));

    /* While a linked file lands, its ctime tells nothing. */
    if (slot != NO_SLOT && tree_item(&site->disk->tree, slot).link_group != 0 && roll_percent(40))
        return change_mode(site, slot);
    if (slot == NO_SLOT || slot == TREE_ROOT)
        slot = draw_slot(&site->disk->tree);
    else if (slot_parent(slot) != TREE_ROOT && roll_percent(15))
        slot = slot_parent(slot);
    return (changes[choice].needs == FEATURES || plan_has(changes[choice].needs)) &&
           changes[choice].make(site, slot);
}

static struct tree begin_work(struct site *site)
{
    site->user_is_at_work = true;
    return site->disk->tree;
}

static void end_work(struct site *site, const struct tree *before, bool changed)
{
    site->user_is_at_work = false;
    if (changed) {
        disk_sync_tree(site->disk);
        ledger_user_changed(site, before);
    }
}

bool user_change(struct site *site, int slot)
{
    struct tree before = begin_work(site);
    bool changed = false;

    for (int i = 0; i < ATTEMPTS && !changed; i++)
        changed = attempt(site, slot);
    end_work(site, &before, changed);
    return changed;
}

void user_put(struct site *site, const char *key, enum item_type type)
{
    struct tree before = begin_work(site);

    if (type == ITEM_ABSENT)
        take_away(site, slot_of(key));
    else
        put(site, slot_of(key), type);
    end_work(site, &before, true);
}

void user_link(struct site *site, const char *from, const char *to)
{
    struct tree before = begin_work(site);

    add_name(site, slot_of(from), slot_of(to));
    end_work(site, &before, true);
}

void user_chmod(struct site *site, const char *key)
{
    struct tree before = begin_work(site);

    end_work(site, &before, change_mode(site, slot_of(key)));
}
