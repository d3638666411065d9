/*
 * A small directory tree as a plain value, so that a snapshot is a copy. Each directory can hold
 * three names, three levels deep, and so every possible key has a number: its slot.
 */
#pragma once

#include "controlplane/store/item.h"

enum {
    TREE_NAMES = 3,
    TREE_SLOTS = 1 + 3 + 9 + 27,
    TREE_ROOT = 0,
    NO_SLOT = -1,
};

/* What one write of a user left in a file. No two are alike. */
struct content {
    unsigned number;
    struct bytes bytes;
    bool hand_made; /* in a plain replica */
    bool replaced;  /* by a user, who wrote over it or deleted it */
    bool excused;   /* a restore from a backup took a copy of it away */
    bool is_linked; /* a user has given it a second name */
    bool chmodded;  /* by hand, in a replica */
    uint64_t left;  /* the slots from which users have taken it */
};

/* The names of one file are slots with equal nodes. */
struct node {
    enum item_type type;
    uint64_t inode;
    uint64_t born_ns;
    uint64_t modified_ns;
    uint64_t changed_ns;
    uint32_t mode;
    unsigned names_aside; /* links that were kept as conflicts */
    struct content *content;
};

struct tree {
    struct node at[TREE_SLOTS];
};

static inline uint64_t slot_bit(int slot)
{
    return slot < 0 ? 0 : UINT64_C(1) << slot;
}

static inline int slot_parent(int slot)
{
    return slot == TREE_ROOT ? NO_SLOT : (slot - 1) / TREE_NAMES;
}

/* NO_SLOT at the deepest level. */
static inline int slot_child(int slot, int name)
{
    int child = slot * TREE_NAMES + 1 + name;

    return child < TREE_SLOTS ? child : NO_SLOT;
}

const char *slot_key(int slot);
/* Only for a key that has one. */
int slot_of(const char *key);
/* The bits of a slot and of all that are beneath it. */
uint64_t slot_subtree(int slot);

/* The bits of the slots that hold this node. */
uint64_t tree_names(const struct tree *tree, const struct node *node);
struct item tree_item(const struct tree *tree, int slot);
/* Why a slot's parent is no directory: -ENOENT, -ENOTDIR or -ELOOP; or 0. */
int tree_obstacle(const struct tree *tree, int slot);
bool tree_is_empty(const struct tree *tree, int directory);
/* Is there room at `to` for all that is beneath `from`? */
bool tree_fits(const struct tree *tree, int from, int to);

/* In type, content and mode. */
bool nodes_look_alike(const struct node *a, const struct node *b);
/* Such as "file #3 644". Valid for the next few calls. */
const char *node_text(const struct node *node);
