/*
 * A site's disk: its tree and its catalog's rows, each as they are and as a power cut would leave
 * them. Changes to the tree, a user's or Spate's, stamp times and tell the feed as Linux would.
 * They reach the platter in order, as with a journal.
 */
#pragma once

#include "tests/sim/sites/tree.h"

struct rows;
struct site;

struct partial {
    struct edition edition;
    uint64_t size;
    struct checkpoint reached;
    const uint8_t *data; /* NULL if there is none */
};

struct disk {
    struct site *site;
    struct tree tree;
    struct tree durable_tree;
    struct partial partials[TREE_SLOTS];
    struct rows *rows; /* NULL if there are none; see rocks.c */
    struct rows *durable_rows;
    uint64_t free_inode; /* to be used again, or 0 */
    struct feed *feed;   /* NULL unless one is open */
};

struct disk *disk_new(struct site *site);
void disk_sync_tree(struct disk *disk);

/* A node that has no name yet. */
struct node disk_make_node(struct disk *disk, enum item_type type, uint32_t mode,
                           struct content *content);

/* Gives a node a name, or one more, at a slot that is free. */
void disk_place(struct disk *disk, int slot, struct node node);
/* Removes a name, and all that is beneath it. */
void disk_remove(struct disk *disk, int slot);
/* To a slot that is free. */
void disk_rename(struct disk *disk, int from, int to);
/* Changes a node in place, under all of its names. */
void disk_update(struct disk *disk, int slot, struct node node);
