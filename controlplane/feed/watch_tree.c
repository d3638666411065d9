#include "controlplane/feed/watch_tree.h"

#include <string.h>

static guint hash_id(const void *data)
{
    const uint8_t *bytes = (const uint8_t *)data + offsetof(struct watch_id, bytes);
    guint hash = 0;

    for (uint32_t i = 0; i < *(const uint32_t *)data; i++)
        hash = hash * 257 + bytes[i];
    return hash;
}

static size_t id_size(const void *id)
{
    return offsetof(struct watch_id, bytes) + *(const uint32_t *)id;
}

static gboolean ids_equal(const void *one, const void *other)
{
    return id_size(one) == id_size(other) && memcmp(one, other, id_size(one)) == 0;
}

static struct watch *new_watch(struct watch_tree *tree)
{
    struct watch *watch = g_new0(struct watch, 1);

    watch->serial = ++tree->serial;
    tree->count++;
    return watch;
}

void watch_tree_init(struct watch_tree *tree)
{
    tree->by_id = g_hash_table_new(hash_id, ids_equal);
    tree->retired = g_hash_table_new(NULL, NULL);
    tree->root = new_watch(tree);
    tree->root->name = g_strdup("");
}

static void free_subtree(struct watch_tree *tree, struct watch *top,
                         void (*unwatch)(void *, const struct watch_id *), void *context)
{
    for (GList *left = g_list_prepend(NULL, top); left;) {
        struct watch *watch = left->data;

        left = g_list_delete_link(left, left);
        if (watch->children) {
            left = g_list_concat(g_hash_table_get_values(watch->children), left);
            g_hash_table_unref(watch->children);
        }
        if (watch->id) {
            struct watch_id whole;

            memcpy(&whole, watch->id, id_size(watch->id));
            if (unwatch)
                unwatch(context, &whole);
            g_hash_table_remove(tree->by_id, watch->id);
        }
        watch_tree_set_refused(tree, watch, false);
        tree->count--;
        g_free(watch->id);
        g_free(watch->name);
        g_free(watch);
    }
}

void watch_tree_reap(struct watch_tree *tree, void (*unwatch)(void *, const struct watch_id *),
                     void *context)
{
    GHashTableIter each;
    void *watch;
    void *round;

    g_hash_table_iter_init(&each, tree->retired);
    while (g_hash_table_iter_next(&each, &watch, &round)) {
        if (GPOINTER_TO_UINT(round) == tree->round)
            continue;
        g_hash_table_iter_remove(&each);
        free_subtree(tree, watch, unwatch, context);
    }
}

void watch_tree_clear(struct watch_tree *tree)
{
    tree->round++;
    watch_tree_reap(tree, NULL, NULL);
    free_subtree(tree, tree->root, NULL, NULL);
    g_hash_table_unref(tree->retired);
    g_hash_table_unref(tree->by_id);
}

static struct watch *child_of(const struct watch *parent, const char *name)
{
    return parent->children ? g_hash_table_lookup(parent->children, name) : NULL;
}

struct watch *watch_tree_find(const struct watch_tree *tree, const char *key)
{
    g_autofree char *parts = g_strdup(key);
    struct watch *watch = tree->root;

    for (char *rest = parts; watch && rest && *rest;)
        watch = child_of(watch, strsep(&rest, "/"));
    return watch;
}

struct watch *watch_tree_find_id(const struct watch_tree *tree, const struct watch_id *id)
{
    return g_hash_table_lookup(tree->by_id, id);
}

void watch_tree_key(const struct watch *directory, const char *name, GString *key)
{
    g_string_assign(key, name);
    for (; directory && directory->name[0]; directory = directory->parent) {
        if (key->len > 0)
            g_string_prepend_c(key, '/');
        g_string_prepend(key, directory->name);
    }
}

static struct watch *attach(struct watch *watch, struct watch *parent, const char *name)
{
    if (!parent->children)
        parent->children = g_hash_table_new(g_str_hash, g_str_equal);
    watch->parent = parent;
    watch->name = g_strdup(name);
    g_hash_table_insert(parent->children, watch->name, watch);
    return watch;
}

static void detach(struct watch_tree *tree, struct watch *watch)
{
    if (watch->parent)
        g_hash_table_remove(watch->parent->children, watch->name);
    else
        g_hash_table_remove(tree->retired, watch);
    watch->parent = NULL;
    g_free(g_steal_pointer(&watch->name));
}

struct watch *watch_tree_make(struct watch_tree *tree, const char *key)
{
    g_autofree char *parts = g_strdup(key);
    struct watch *watch = tree->root;

    for (char *rest = parts; rest && *rest;) {
        const char *name = strsep(&rest, "/");
        struct watch *child = child_of(watch, name);

        watch = child ? child : attach(new_watch(tree), watch, name);
    }
    return watch;
}

void watch_tree_set_id(struct watch_tree *tree, struct watch *watch, const struct watch_id *id)
{
    watch->id = g_memdup2(id, id_size(id));
    g_hash_table_insert(tree->by_id, watch->id, watch);
    watch_tree_set_refused(tree, watch, false);
}

void watch_tree_set_refused(struct watch_tree *tree, struct watch *watch, bool refused)
{
    tree->refused = tree->refused - watch->refused + refused;
    watch->refused = refused;
}

void watch_tree_move(struct watch_tree *tree, struct watch *watch, const char *key)
{
    const char *slash = strrchr(key, '/');
    g_autofree char *parent = g_strndup(key, slash ? (size_t)(slash - key) : 0);

    /* First, as the new key may lead through its old one. */
    detach(tree, watch);
    attach(watch, watch_tree_make(tree, parent), slash ? slash + 1 : key);
}

void watch_tree_retire(struct watch_tree *tree, struct watch *watch)
{
    GString *key = g_string_new(NULL);

    watch_tree_key(watch, "", key);
    detach(tree, watch);
    watch->name = g_string_free(key, FALSE);
    g_hash_table_insert(tree->retired, watch, GUINT_TO_POINTER(tree->round));
}
