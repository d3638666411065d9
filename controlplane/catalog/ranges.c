#include "controlplane/catalog/ranges.h"

struct walk {
    const struct key_range *range;
    size_t left;
    void (*visit)(void *context, const char *key, const struct record *record);
    void *context;
    char key[KEY_MAX + 1];
    bool stopped_at_key;
};

static bool visit_row(void *context, struct decoder *name, struct decoder *value)
{
    struct walk *walk = context;
    struct record record = record_decode(value);

    catalog_decode_key(name, walk->key);
    if (value->failed || !key_range_has(walk->range, walk->key))
        return false;
    walk->stopped_at_key = walk->left-- == 0;
    if (!walk->stopped_at_key)
        walk->visit(walk->context, walk->key, &record);
    return !walk->stopped_at_key;
}

void catalog_walk_keys(const struct catalog *catalog, GArray *keys, size_t most,
                       void (*visit)(void *context, const char *key, const struct record *record),
                       void *context)
{
    if (keys->len == 0)
        return;

    const struct key_range *range = &g_array_index(keys, struct key_range, 0);
    struct walk walk = {range, most, visit, .context = context};
    struct row row;

    row_begin(&row, catalog->store, TABLE_KEYS);

    size_t prefix_length = row.length;

    row_add_text(&row, range->low);
    database_visit(catalog->database, &row, prefix_length, visit_row, &walk);
    key_ranges_remove(
        keys, &(struct key_range){range->low, walk.stopped_at_key ? walk.key : range->high});
}
