/* A YAML file as a tree that knows its lines. Every scalar is text, so `no` and `007` stay names.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    TREE_DEPTH_MAX = 4,
    TREE_NODES_MAX = 1000000,
};

enum node_kind {
    NODE_TEXT,
    NODE_LIST,
    NODE_MAPPING,
};

struct node {
    enum node_kind kind;
    unsigned line;       /* of its key, if it has one */
    char *key;           /* in a mapping, where no other has it */
    char *text;          /* any bytes but NUL */
    bool is_plain;       /* it has no quotes and no tag */
    bool spans_lines;    /* with no quotes to say that this is meant */
    GPtrArray *children; /* NULL for a text */
};

/* NULL after a failure, whose message begins with the path and the line. */
struct node *tree_read(const char *path, GError **error);
void node_free(struct node *node);

typedef struct node owned_node;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_node, node_free)

/* NULL if there is none, or `mapping` is NULL or no mapping. */
const struct node *node_child(const struct node *mapping, const char *key);
/* Nothing at all follows its colon or dash. */
bool node_is_blank(const struct node *node);

/* Like fail(), with "LINE: " in front, to which the path is yet to be prefixed. */
bool fail_at(GError **error, unsigned line, const char *format, ...) G_GNUC_PRINTF(3, 4);
