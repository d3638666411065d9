#include "controlplane/catalog/nodes.h"

bool nodes_same(const struct item *a, const struct item *b)
{
    return a->type != ITEM_ABSENT && a->type == b->type && a->fingerprint.id == b->fingerprint.id &&
           a->born_ns == b->born_ns;
}

static void node_row(struct row *row, const struct catalog *catalog, enum table table, uint64_t id,
                     const char *key)
{
    row_begin(row, catalog->store, table);
    row_add_number(row, id);
    row_add_text(row, key);
}

static void read_key(void *context, struct decoder *value)
{
    *(char **)context = g_strdup(decode_string(value, KEY_MAX));
}

static char *read_last_key(struct catalog *catalog, const struct item *item, struct row *row)
{
    char *last = NULL;

    node_row(row, catalog, TABLE_NODES, item->fingerprint.id, "");
    catalog_read_row(catalog, row, read_key, &last);
    return last;
}

static void add_to_names(struct catalog *catalog, const char *key, const struct item *item)
{
    uint8_t nothing[1];
    struct encoder value = encoder_over(nothing, sizeof(nothing));
    struct row row;

    node_row(&row, catalog, TABLE_NAMES, item->fingerprint.id, key);
    batch_put(catalog->batch, &row, &value);
}

static void remove_from_names(struct catalog *catalog, const char *key, const struct item *item)
{
    struct row row;

    node_row(&row, catalog, TABLE_NAMES, item->fingerprint.id, key);
    batch_delete(catalog->batch, &row);
}

static void remove_name(struct catalog *catalog, const char *key, const struct item *item)
{
    struct row row;
    g_autofree char *last = read_last_key(catalog, item, &row);

    if (g_strcmp0(last, key) == 0)
        batch_delete(catalog->batch, &row);
    else if (item->link_group == 0 && item->type != ITEM_DIRECTORY)
        remove_from_names(catalog, key, item);
}

/* An inode is noted by its number if it has one name, and by the complement if it has several. */
static bool may_know_node(const struct catalog *catalog, uint64_t id)
{
    return catalog_may_know(catalog, id) || catalog_may_know(catalog, ~id);
}

/*
 * A key that was seen as its file's only name must still be found when another becomes the last.
 * Returns whether the file may have had a key before.
 */
static bool keep_lone_name(struct catalog *catalog, const char *key, const struct item *item)
{
    uint64_t id = item->fingerprint.id;

    /* For a run of one file's names, each read would commit the one before. */
    if (item->type == ITEM_DIRECTORY || (catalog->last_linked != 0 && catalog->last_linked == id))
        return true;
    if (!catalog_may_know(catalog, id))
        return item->link_group != 0 && catalog_may_know(catalog, ~id);
    struct row row;
    g_autofree char *last = read_last_key(catalog, item, &row);

    if (!last || strcmp(last, key) == 0)
        return last != NULL;
    struct item other = catalog_get(catalog, last).item;

    if (nodes_same(&other, item) && other.link_group == 0)
        add_to_names(catalog, last, item);
    return true;
}

bool nodes_update(struct catalog *catalog, const char *key, const struct item *before,
                  const struct item *after)
{
    uint8_t buffer[KEY_MAX + 1];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    bool same = nodes_same(before, after);
    struct row row;

    if (before->type != ITEM_ABSENT && !same)
        remove_name(catalog, key, before);
    if (before->link_group != 0)
        remove_from_names(catalog, key, before);
    if (after->type == ITEM_ABSENT || (same && before->link_group == 0 && after->link_group == 0))
        return false;
    if (after->link_group != 0)
        add_to_names(catalog, key, after);
    bool had_key = keep_lone_name(catalog, key, after);

    catalog->last_linked = after->link_group != 0 ? after->fingerprint.id : 0;
    catalog_note(catalog, after->link_group != 0 ? ~after->fingerprint.id : after->fingerprint.id);
    encode_string(&value, key);
    node_row(&row, catalog, TABLE_NODES, after->fingerprint.id, "");
    batch_put(catalog->batch, &row, &value);
    return after->link_group != 0 && !had_key;
}

char *nodes_last_key(const struct catalog *catalog, uint64_t id)
{
    char *key = NULL;
    struct row row;

    node_row(&row, catalog, TABLE_NODES, id, "");
    if (may_know_node(catalog, id))
        database_read(catalog->database, &row, read_key, &key);
    return key;
}

struct names {
    GPtrArray *keys;
    size_t most;
};

static bool add_name(void *context, struct decoder *name, struct decoder *value)
{
    struct names *names = context;
    char key[KEY_MAX + 1];

    (void)value;
    catalog_decode_key(name, key);
    g_ptr_array_add(names->keys, g_strdup(key));
    return names->keys->len < names->most;
}

GPtrArray *nodes_names(const struct catalog *catalog, uint64_t id, size_t most)
{
    struct names names = {g_ptr_array_new_with_free_func(g_free), most};
    struct row row;

    node_row(&row, catalog, TABLE_NAMES, id, "");
    if (most > 0 && may_know_node(catalog, id))
        database_visit(catalog->database, &row, row.length, add_name, &names);
    return names.keys;
}
