#include "tests/sim/sites/tree.h"

#include <errno.h>
#include <glib.h>

/* One name begins another, and sorts between that and its children. */
static const char *const NAMES[TREE_NAMES] = {"a", "b", "b.c"};

const char *slot_key(int slot)
{
    static char keys[TREE_SLOTS][16];

    if (keys[1][0] == '\0') {
        for (int each = 1; each < TREE_SLOTS; each++) {
            int parent = slot_parent(each);

            g_snprintf(keys[each], sizeof(keys[each]), "%s%s%s", keys[parent],
                       parent == TREE_ROOT ? "" : "/", NAMES[(each - 1) % TREE_NAMES]);
        }
    }
    return keys[slot];
}

int slot_of(const char *key)
{
    for (int slot = 0; slot < TREE_SLOTS; slot++) {
        if (strcmp(slot_key(slot), key) == 0)
            return slot;
    }
    g_error("no user has made the key '%s'", key);
}

uint64_t slot_subtree(int slot)
{
    uint64_t bits = slot_bit(slot);

    for (int each = slot + 1; each < TREE_SLOTS; each++) {
        if (bits & slot_bit(slot_parent(each)))
            bits |= slot_bit(each);
    }
    return bits;
}

uint64_t tree_names(const struct tree *tree, const struct node *node)
{
    uint64_t names = 0;

    for (int slot = 0; slot < TREE_SLOTS; slot++) {
        if (tree->at[slot].type != ITEM_ABSENT && tree->at[slot].inode == node->inode)
            names |= slot_bit(slot);
    }
    return names;
}

struct item tree_item(const struct tree *tree, int slot)
{
    const struct node *node = &tree->at[slot];

    if (node->type == ITEM_ABSENT)
        return (struct item){0};

    bool is_linked =
        node->content && (node->names_aside > 0 || tree_names(tree, node) != slot_bit(slot));

    return (struct item){
        .type = node->type,
        .fingerprint = {node->inode, node->content ? node->content->bytes.length : 0,
                        node->modified_ns, node->changed_ns},
        .born_ns = node->born_ns,
        .link_group = is_linked ? node->born_ns + node->inode : 0,
    };
}

int tree_obstacle(const struct tree *tree, int slot)
{
    int obstacle = 0;

    for (int above = slot_parent(slot); above != NO_SLOT; above = slot_parent(above)) {
        enum item_type type = tree->at[above].type;

        if (type == ITEM_ABSENT)
            obstacle = -ENOENT;
        else if (type != ITEM_DIRECTORY)
            obstacle = type == ITEM_SYMLINK ? -ELOOP : -ENOTDIR;
    }
    return obstacle;
}

bool tree_is_empty(const struct tree *tree, int directory)
{
    for (int name = 0; name < TREE_NAMES; name++) {
        int child = slot_child(directory, name);

        if (child != NO_SLOT && tree->at[child].type != ITEM_ABSENT)
            return false;
    }
    return true;
}

static int depth_of(int slot)
{
    int depth = 0;

    for (; slot != TREE_ROOT; slot = slot_parent(slot))
        depth++;
    return depth;
}

bool tree_fits(const struct tree *tree, int from, int to)
{
    uint64_t moving = slot_subtree(from);

    for (int slot = from; slot < TREE_SLOTS; slot++) {
        if ((moving & slot_bit(slot)) && tree->at[slot].type != ITEM_ABSENT &&
            depth_of(slot) - depth_of(from) + depth_of(to) > depth_of(TREE_SLOTS - 1))
            return false;
    }
    return true;
}

bool nodes_look_alike(const struct node *a, const struct node *b)
{
    return a->type == b->type && a->content == b->content && a->mode == b->mode;
}

const char *node_text(const struct node *node)
{
    static char texts[4][32];
    static unsigned turn;
    char *text = texts[turn++ % G_N_ELEMENTS(texts)];

    if (node->type == ITEM_ABSENT)
        return "nothing";
    if (node->type == ITEM_DIRECTORY)
        g_snprintf(text, sizeof(texts[0]), "directory %o", node->mode);
    else
        g_snprintf(text, sizeof(texts[0]), "%s #%u %o",
                   node->type == ITEM_FILE ? "file" : "symlink", node->content->number, node->mode);
    return text;
}
